//! Watch an autoencoder learn, on eframe's own device: `cargo run --release` in this folder.
//!
//! `engine.rs` holds all that touches `autoenc`, and `plots.rs` the two plots.

mod engine;
mod plots;

use eframe::egui::{self, TextureId, Vec2};
use eframe::{egui_wgpu, wgpu};
use engine::{CODE_VALUES, Engine, SHOWN};

const PLOT_SIZE: Vec2 = Vec2::new(300.0, 250.0);
const CELL_POINTS: f32 = 70.0;

fn main() -> eframe::Result {
    let viewport = egui::ViewportBuilder::default().with_inner_size([860.0, 510.0]);
    let options = eframe::NativeOptions { viewport, ..Default::default() };
    eframe::run_native(
        "autoenc",
        options,
        Box::new(|context| {
            let state = context.wgpu_render_state.as_ref().ok_or("eframe is not drawing with wgpu")?;
            Ok(Box::new(Viewer::new(state)?))
        }),
    )
}

struct Viewer {
    engine: Engine,
    examples: TextureId,
    reconstructions: TextureId,
    decoded: TextureId,
    steps_a_frame: u32,
    code: [f32; CODE_VALUES],
    failure: Option<autoenc::Error>,
}

impl Viewer {
    fn new(state: &egui_wgpu::RenderState) -> autoenc::Result<Self> {
        let engine = Engine::new(&state.device, &state.queue, &state.adapter)?;
        // egui draws the very textures that the model reads and writes.
        let [examples, reconstructions, decoded] =
            [&engine.examples, &engine.reconstructions, &engine.decoded].map(|texture| {
                let view = texture.create_view(&Default::default());
                state.renderer.write().register_native_texture(&state.device, &view, wgpu::FilterMode::Nearest)
            });
        let code = [0.0; CODE_VALUES];
        Ok(Self { engine, examples, reconstructions, decoded, steps_a_frame: 4, code, failure: None })
    }

    fn show(&mut self, ui: &mut egui::Ui) {
        ui.horizontal(|ui| {
            ui.add(egui::Slider::new(&mut self.steps_a_frame, 0..=32).text("steps a frame"));
            if let Some(latest) = self.engine.losses.last() {
                ui.separator();
                ui.label(format!("step {}, loss {:.1}", latest.step, latest.loss));
            }
        });
        ui.separator();
        ui.strong("Held-out pictures, and their reconstructions");
        for texture in [self.examples, self.reconstructions] {
            ui.image((texture, Vec2::new(SHOWN as f32, 1.0) * CELL_POINTS));
        }
        ui.separator();
        ui.horizontal_top(|ui| {
            ui.vertical(|ui| {
                ui.strong("Loss");
                plots::loss_curve(ui, PLOT_SIZE, &self.engine.losses);
            });
            ui.vertical(|ui| {
                ui.strong("Codes by class: click or drag");
                plots::code_map(ui, PLOT_SIZE, &self.engine.codes, &self.engine.classes, &mut self.code);
            });
            ui.vertical(|ui| {
                ui.strong("The chosen code, decoded");
                ui.image((self.decoded, Vec2::splat(160.0)));
                for (value, name) in self.code.iter_mut().zip(["across", "up", "third", "fourth"]) {
                    ui.add(egui::Slider::new(value, -4.0..=4.0).fixed_decimals(2).text(name));
                }
            });
        });
    }
}

impl eframe::App for Viewer {
    fn ui(&mut self, ui: &mut egui::Ui, _: &mut eframe::Frame) {
        if self.failure.is_none() {
            self.failure = self.engine.advance(self.steps_a_frame, self.code).err();
            ui.ctx().request_repaint();
        }
        egui::CentralPanel::default().show(ui, |ui| match &self.failure {
            Some(error) => _ = ui.colored_label(ui.visuals().error_fg_color, error.to_string()),
            None => self.show(ui),
        });
    }
}
