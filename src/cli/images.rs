//! A model's measures on images beside their baselines, as text.

use crate::run::{Detection, Fidelity};

use super::text::{columns, counted};

/// `which` says what kind of images they are, with a space after it.
pub fn fidelity(found: &Fidelity, which: &str) -> String {
    let line = |name: &str, psnr: f64, ssim: f64| [format!("  {name}"), format!("{psnr:.2} dB"), format!("{ssim:.4}")];
    let mut rows = vec![line("this model", found.psnr, found.ssim)];
    rows.extend(found.doing_nothing.map(|it| line(it.baseline, it.psnr_of_baseline, it.ssim_of_baseline)));
    let lost = found.doing_nothing.and_then(|it| {
        // A gain that the figures above do not show is rounding.
        match (found.psnr < it.psnr_of_baseline + 0.005, found.ssim < it.ssim_of_baseline + 0.00005) {
            (true, true) => Some(""),
            (true, false) => Some(" in PSNR"),
            (false, true) => Some(" in SSIM"),
            (false, false) => None,
        }
        .map(|measure| format!("\nThe model is no better than the {}{measure}.", it.baseline))
    });
    let images = counted(found.images, &format!("{which}image"));
    format!("\nPSNR and SSIM on {images}:\n{}{}", columns(&rows), lost.unwrap_or_default())
}

pub fn detection(found: &Detection, which: &str) -> String {
    let rows = [("this model", found.auroc), ("PCA of small patches", found.auroc_of_pca)];
    let rows = columns(&rows.map(|(name, auroc)| [format!("  {name}"), format!("{auroc:.4}")]));
    let lost = if found.auroc < found.auroc_of_pca { "\nThe model finds them less well than PCA does." } else { "" };
    format!("\nAUROC for random scratches on {}:\n{rows}{lost}", counted(found.examples, &format!("{which}example")))
}
