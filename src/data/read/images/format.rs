//! Telling an image file's format from its name and its first bytes.

use std::path::Path;

use crate::Result;
use crate::data::read::fault;

/// The formats that are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Png,
    Jpeg,
    WebP,
    Bmp,
    Gif,
    Tiff,
    Exr,
    Hdr,
    Pfm,
}

/// Image formats that are not read, with their extensions.
const FOREIGN: [(&str, &[&str]); 16] = [
    ("AVIF", &["avif"]),
    ("HEIC", &["heic", "heif", "hif"]),
    ("JPEG XL", &["jxl"]),
    ("JPEG XR", &["jxr"]),
    ("JPEG 2000", &["jp2", "j2k", "jpf", "jpx"]),
    ("PSD", &["psd", "psb"]),
    ("XCF", &["xcf"]),
    ("ICO", &["ico"]),
    ("TGA", &["tga"]),
    ("DDS", &["dds"]),
    ("QOI", &["qoi"]),
    ("Netpbm", &["pbm", "pgm", "ppm", "pnm", "pam"]),
    ("SVG", &["svg", "svgz"]),
    ("DICOM", &["dcm"]),
    ("FITS", &["fits"]),
    ("camera raw", &["dng", "cr2", "cr3", "nef", "arw", "orf", "raf", "rw2"]),
];

impl Format {
    const ALL: [Self; 9] =
        [Self::Png, Self::Jpeg, Self::WebP, Self::Bmp, Self::Gif, Self::Tiff, Self::Exr, Self::Hdr, Self::Pfm];

    pub fn name(self) -> &'static str {
        match self {
            Self::Png => "PNG",
            Self::Jpeg => "JPEG",
            Self::WebP => "WebP",
            Self::Bmp => "BMP",
            Self::Gif => "GIF",
            Self::Tiff => "TIFF",
            Self::Exr => "EXR",
            Self::Hdr => "Radiance HDR",
            Self::Pfm => "PFM",
        }
    }

    /// The usual one comes first.
    pub fn extensions(self) -> &'static [&'static str] {
        match self {
            Self::Png => &["png", "apng"],
            Self::Jpeg => &["jpg", "jpeg", "jpe", "jfif"],
            Self::WebP => &["webp"],
            Self::Bmp => &["bmp"],
            Self::Gif => &["gif"],
            Self::Tiff => &["tif", "tiff"],
            Self::Exr => &["exr"],
            Self::Hdr => &["hdr"],
            Self::Pfm => &["pfm"],
        }
    }

    /// The format that the extension stands for.
    pub fn named(path: &Path) -> Option<Self> {
        Self::ALL.into_iter().find(|format| has_extension(path, format.extensions()))
    }

    /// The format of a file with this `start`. The bytes decide, since downloads often have the wrong extension.
    pub fn of(path: &Path, start: &[u8]) -> Result<Self> {
        let foreign = |name: &str| fault(path, not_read(name));
        // Camera raw files begin as TIFF does, but their first page is a preview.
        if let Some(name) = foreign_format(path) {
            return Err(foreign(name));
        }
        let format = match start {
            [] => return Err(fault(path, "the file is empty")),
            [b'I', b'I', 43, 0, ..] | [b'M', b'M', 0, 43, ..] => Self::Tiff,
            [0x76, 0x2f, 0x31, 0x01, ..] => Self::Exr,
            [b'#', b'?', ..] => Self::Hdr,
            [b'P', b'F' | b'f', ..] => Self::Pfm,
            _ => {
                let found = infer::get(start).map(|kind| format!("a.{}", kind.extension()));
                let found = found.as_deref().map_or(path, Path::new);
                if let Some(name) = foreign_format(found) {
                    return Err(foreign(name));
                }
                Self::named(found).or(Self::named(path)).ok_or_else(|| fault(path, "this is not an image"))?
            }
        };
        format.check_built(path).map(|()| format)
    }

    /// Refuses a format that this build leaves out.
    pub fn check_built(self, path: &Path) -> Result<()> {
        let feature = match self {
            Self::Gif if cfg!(not(feature = "gif")) => "gif",
            Self::Exr | Self::Hdr | Self::Pfm if cfg!(not(feature = "hdr")) => "hdr",
            _ => return Ok(()),
        };
        Err(fault(path, format_args!("{} images need a build with the `{feature}` feature", self.name())))
    }
}

/// The name of the format that the extension stands for, if it is one that is not read.
pub fn foreign_format(path: &Path) -> Option<&'static str> {
    FOREIGN.iter().find(|(_, extensions)| has_extension(path, extensions)).map(|(name, _)| *name)
}

/// What to say of images in a foreign format.
pub fn not_read(name: &str) -> String {
    format!("{name} images are not read; convert them to PNG or TIFF")
}

fn has_extension(path: &Path, known: &[&str]) -> bool {
    path.extension().is_some_and(|found| known.iter().any(|known| found.eq_ignore_ascii_case(known)))
}
