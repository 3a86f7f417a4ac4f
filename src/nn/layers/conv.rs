//! Convolution and transposed convolution, each the other's mirror image.

use serde::{Deserialize, Serialize};

use super::{Init, Keys, biased, none, one, yes};
use crate::nn::{Border, Extent, Geometry, Mirrored, Module, Original, PerAxis, Role, Scope, Value, limits};
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Conv {
    channels: usize,
    kernel: PerAxis,
    #[serde(default = "one")]
    stride: PerAxis,
    #[serde(default)]
    padding: Padding,
    #[serde(default)]
    padding_mode: Border,
    #[serde(default = "one")]
    dilation: PerAxis,
    #[serde(default = "one")]
    groups: usize,
    #[serde(default = "yes")]
    bias: bool,
    #[serde(default, skip_serializing_if = "Init::is_default")]
    init: Init,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Deconv {
    channels: usize,
    kernel: PerAxis,
    #[serde(default = "one")]
    stride: PerAxis,
    #[serde(default)]
    padding: Padding,
    #[serde(default = "none")]
    output_padding: PerAxis,
    #[serde(default = "one")]
    dilation: PerAxis,
    #[serde(default = "one")]
    groups: usize,
    #[serde(default = "yes")]
    bias: bool,
    #[serde(default, skip_serializing_if = "Init::is_default")]
    init: Init,
}

/// The pixels before and after the image, or `None` for "same".
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "toml::Value", into = "toml::Value")]
struct Padding(Option<[PerAxis; 2]>);

/// What both layers come down to.
struct Kernel {
    geometry: Geometry,
    channels: usize,
    groups: usize,
    bias: bool,
    init: Init,
}

impl Conv {
    /// A square kernel, with the same `padding` before each axis, and likewise after.
    #[cfg(feature = "files")]
    pub fn square(channels: usize, kernel: usize, stride: usize, padding: [usize; 2], bias: bool) -> Self {
        let (kernel, stride, padding) = (kernel.into(), stride.into(), Padding(Some(padding.map(PerAxis::from))));
        let (padding_mode, init) = (Border::Zeros, Init::Uniform);
        Self { channels, kernel, stride, padding, padding_mode, dilation: one(), groups: 1, bias, init }
    }

    fn kernel(&self) -> Kernel {
        let geometry = self.padding.geometry([self.kernel, self.stride, self.dilation]);
        Kernel { geometry, channels: self.channels, groups: self.groups, bias: self.bias, init: self.init }
    }
}

impl Deconv {
    fn kernel(&self) -> Kernel {
        let geometry = self.padding.geometry([self.kernel, self.stride, self.dilation]);
        Kernel { geometry, channels: self.channels, groups: self.groups, bias: self.bias, init: self.init }
    }
}

impl Keys for Conv {
    fn settle(&mut self) -> Result<()> {
        self.kernel().check()
    }
}

impl Keys for Deconv {
    fn settle(&mut self) -> Result<()> {
        self.kernel().check()?;
        let [extra, stride, dilation] = [self.output_padding, self.stride, self.dilation].map(|it| it.0);
        if self.padding.0.is_none() && extra != [0; 2] {
            return Err(Error::Recipe("`padding = \"same\"` decides the size, so leave out `output_padding`".into()));
        }
        if (0..2).any(|axis| extra[axis] >= stride[axis].max(dilation[axis])) {
            return Err(Error::Recipe(format!(
                "`output_padding` {extra:?} must be under the stride {stride:?} or the dilation {dilation:?}"
            )));
        }
        Ok(())
    }
}

impl Module for Conv {
    fn forward<'n>(&self, scope: &Scope<'n>, mut x: Value<'n>) -> Result<Value<'n>> {
        let mut kernel = self.kernel();
        if self.padding_mode != Border::Zeros {
            for axis in 2..x.require_image()?.rank() {
                x = x.pad(axis, kernel.geometry.sides(axis + 2 - x.rank(), x.extent(axis)), self.padding_mode);
            }
            kernel.geometry.padding = Some([[0; 2]; 2]);
        }
        kernel.conv(scope, x, None)
    }

    fn role(&self) -> Role {
        Role::Weights
    }

    fn mirror<'n>(&self, scope: &Scope<'n>, y: Value<'n>, original: Original<'n>) -> Result<Mirrored<'n>> {
        let kernel =
            Kernel { channels: original.input.size(1), bias: original.bias, init: Init::Uniform, ..self.kernel() };
        Ok(("deconv", Role::Weights, kernel.deconv(scope, y, original.weight, original.input.image_size())?))
    }
}

impl Module for Deconv {
    fn forward<'n>(&self, scope: &Scope<'n>, x: Value<'n>) -> Result<Value<'n>> {
        let (kernel, small) = (self.kernel(), x.require_image()?.image_size());
        let size = [0, 1].map(|axis| match axis + x.rank() {
            3 => Extent::Fixed(1),
            _ => kernel.geometry.enlarged(axis, small[axis].clone(), self.output_padding.0[axis]),
        });
        kernel.deconv(scope, x, None, size)
    }

    fn role(&self) -> Role {
        Role::Weights
    }

    fn mirror<'n>(&self, scope: &Scope<'n>, y: Value<'n>, original: Original<'n>) -> Result<Mirrored<'n>> {
        let (input, bias) = (original.input, original.bias);
        let x = Kernel { channels: input.size(1), bias, init: Init::Uniform, ..self.kernel() }.conv(
            scope,
            y,
            original.weight,
        )?;
        // An output padding of a whole stride makes room for one window more.
        let longer = (2..x.rank()).filter(|&axis| x.size(axis) > input.size(axis));
        Ok(("conv", Role::Weights, longer.fold(x, |x, axis| x.slice(axis, 0, input.extent(axis)))))
    }
}

impl Kernel {
    fn check(&self) -> Result<()> {
        limits::within("channels", &[self.channels], 1, limits::EXAMPLE_VALUES)?;
        limits::within("groups", &[self.groups], 1, self.channels)?;
        self.geometry.check("kernel")
    }

    fn conv<'n>(&self, scope: &Scope<'n>, x: Value<'n>, tied: Option<Value<'n>>) -> Result<Value<'n>> {
        let [from, _] = self.group(x)?;
        let taps = self.geometry.for_rank(x.rank()).kernel;
        let own = || self.weight(scope, x, [self.channels, from], from as f32 * (taps[0] * taps[1]) as f32);
        Ok(biased(scope, x.conv(tied.unwrap_or_else(own), self.geometry), self.bias))
    }

    fn deconv<'n>(
        &self,
        scope: &Scope<'n>,
        x: Value<'n>,
        tied: Option<Value<'n>>,
        size: [Extent; 2],
    ) -> Result<Value<'n>> {
        let ([from, to], Geometry { kernel, stride, .. }) = (self.group(x)?, self.geometry.for_rank(x.rank()));
        // Each output pixel is reached by only one tap in every stride.
        let taps = [0, 1].map(|axis| (kernel[axis] as f32 / stride[axis] as f32).max(1.0));
        let own = || self.weight(scope, x, [x.size(1), to], from as f32 * taps[0] * taps[1]);
        Ok(biased(scope, x.deconv(tied.unwrap_or_else(own), self.geometry, self.groups, size), self.bias))
    }

    /// The input and output channels of one group.
    fn group(&self, x: Value) -> Result<[usize; 2]> {
        let (ends @ [from, to], groups) = ([x.require_image()?.size(1), self.channels], self.groups);
        if ends.iter().any(|channels| !channels.is_multiple_of(groups)) {
            return Err(Error::Recipe(format!("{groups} `groups` do not divide {from} channels in and {to} out")));
        }
        Ok(ends.map(|channels| channels / groups))
    }

    fn weight<'n>(&self, scope: &Scope<'n>, x: Value<'n>, channels: [usize; 2], fan_in: f32) -> Value<'n> {
        let dims = [&channels, &self.geometry.kernel[4 - x.rank()..]].concat();
        scope.parameter("weight", dims, self.init.for_fan_in(fan_in))
    }
}

impl Padding {
    fn geometry(self, [kernel, stride, dilation]: [PerAxis; 3]) -> Geometry {
        let padding = self.0.map(|sides| sides.map(|side| side.0));
        Geometry { kernel: kernel.0, stride: stride.0, dilation: dilation.0, padding }
    }
}

impl Default for Padding {
    fn default() -> Self {
        Self(Some([none(); 2]))
    }
}

impl TryFrom<toml::Value> for Padding {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        match value.as_str() {
            Some("same") => Ok(Self(None)),
            Some(other) => Err(format!("unknown value `{other}`; did you mean `same`, or a number such as 0?")),
            None => PerAxis::try_from(value).map(|side| Self(Some([side; 2]))),
        }
    }
}

impl From<Padding> for toml::Value {
    fn from(padding: Padding) -> Self {
        padding.0.map_or("same".into(), |[side, _]| side.into())
    }
}
