//! The loss curve and the map of codes.

use autoenc::embed::StepLoss;
use eframe::egui::ecolor::Hsva;
use eframe::egui::emath::RectTransform;
use eframe::egui::{Align2, Color32, FontId, Painter, Pos2, Rect, Response, Sense, Ui, Vec2, pos2};

use crate::engine::CODE_VALUES;

const CURVE_POINTS: usize = 150;
const MAP_REACH: f32 = 4.0;

fn canvas(ui: &mut Ui, size: Vec2, sense: Sense) -> (Response, Painter) {
    let (response, painter) = ui.allocate_painter(size, sense);
    painter.rect_filled(response.rect, 4.0, ui.visuals().extreme_bg_color);
    (response, painter)
}

/// Each point is the mean of some steps.
pub fn loss_curve(ui: &mut Ui, size: Vec2, losses: &[StepLoss]) {
    let (response, painter) = canvas(ui, size, Sense::hover());
    let mean = |steps: &[StepLoss]| steps.iter().map(|step| step.loss).sum::<f32>() / steps.len() as f32;
    let chunks = losses.chunks(losses.len().div_ceil(CURVE_POINTS).max(1));
    let points: Vec<_> =
        chunks.map(|steps| pos2(steps[0].step as f32, mean(steps))).filter(|at| at.is_finite()).collect();
    let bounds = Rect::from_points(&points);
    if !bounds.is_positive() {
        return;
    }
    let area = response.rect.shrink(8.0);
    let to_screen = RectTransform::from_to(bounds, upside_down(area));
    painter.line(points.iter().map(|&point| to_screen * point).collect(), (1.5, ui.visuals().hyperlink_color));
    for (place, anchor, loss) in [
        (area.left_top() + Vec2::new(12.0, 0.0), Align2::LEFT_TOP, bounds.max.y),
        (area.left_bottom(), Align2::LEFT_BOTTOM, bounds.min.y),
    ] {
        painter.text(place, anchor, format!("{loss:.0}"), FontId::proportional(12.0), ui.visuals().text_color());
    }
}

/// The first two values of each code. A click sets those of `chosen`, and takes the others from the nearest code.
pub fn code_map(
    ui: &mut Ui,
    size: Vec2,
    codes: &[[f32; CODE_VALUES]],
    classes: &[u8],
    chosen: &mut [f32; CODE_VALUES],
) {
    let (response, painter) = canvas(ui, size, Sense::click_and_drag());
    let reach = Rect::from_center_size(Pos2::ZERO, Vec2::splat(2.0 * MAP_REACH));
    let to_screen = RectTransform::from_to(reach, upside_down(response.rect));
    let place = |code: &[f32; CODE_VALUES]| pos2(code[0], code[1]);
    for (code, &class) in codes.iter().zip(classes) {
        painter.circle_filled(to_screen * place(code), 2.0, Hsva::new(f32::from(class) / 10.0, 0.85, 0.9, 1.0));
    }
    if let Some(pointer) = response.interact_pointer_pos() {
        let at = reach.clamp(to_screen.inverse() * pointer);
        let nearest = codes.iter().min_by(|a, b| place(a).distance(at).total_cmp(&place(b).distance(at)));
        *chosen = *nearest.unwrap_or(chosen);
        [chosen[0], chosen[1]] = at.into();
    }
    painter.circle(to_screen * place(chosen), 6.0, Color32::TRANSPARENT, (2.0, ui.visuals().strong_text_color()));
}

/// So that larger values lie higher.
fn upside_down(rect: Rect) -> Rect {
    Rect { min: rect.left_bottom(), max: rect.right_top() }
}
