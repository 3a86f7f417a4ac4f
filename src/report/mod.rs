//! The PCA baseline, pictures and plots.
