//! A model's tensors on the device, packed into few buffers so that an optimiser updates them in few dispatches.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::gpu::{Gpu, Memory, block_on};
use crate::graph::{Graph, Region, Tensor};
use crate::model::Model;
use crate::nn::{MaxNorm, TensorSpec};
use crate::plan::Target;
use crate::{Array, Error, Result, Weights};

/// wgpu's default limit on a binding. Only a single larger tensor makes a bank exceed it.
const BANK_VALUES: usize = 32 << 20;

/// One buffer of tensors. Training keeps companions of the same layout, named `{name}{suffix}`.
#[derive(Clone, Debug)]
pub(crate) struct Bank {
    pub name: String,
    pub len: usize,
    pub trainable: bool,
}

/// Where each tensor lies.
#[derive(Debug, Default)]
pub(crate) struct Layout {
    pub banks: Vec<Bank>,
    slots: BTreeMap<String, Slot>,
}

#[derive(Debug)]
struct Slot {
    bank: usize,
    offset: usize,
    /// In PyTorch's order. On the device, a tensor of four axes has its second axis last.
    dims: Vec<usize>,
    max_norm: Option<MaxNorm>,
}

impl Layout {
    pub fn new(tensors: &[TensorSpec], target: &Target) -> Self {
        let mut layout = Self::default();
        for tensor in tensors {
            // Whole vectors, so that every tensor starts aligned.
            let len = tensor.values().saturating_add(3) / 4 * 4;
            let room = BANK_VALUES.min(target.max_buffer_values);
            let open = layout
                .banks
                .iter()
                .position(|bank| bank.trainable == tensor.trainable && bank.len.saturating_add(len) <= room);
            let bank = open.unwrap_or_else(|| {
                let name = format!("weights.{}", layout.banks.len());
                layout.banks.push(Bank { name, len: 0, trainable: tensor.trainable });
                layout.banks.len() - 1
            });
            layout.slots.insert(
                tensor.name.clone(),
                Slot { bank, offset: layout.banks[bank].len, dims: tensor.dims.clone(), max_norm: tensor.max_norm },
            );
            layout.banks[bank].len += len;
        }
        layout
    }

    pub fn trainable_names(&self) -> impl Iterator<Item = &str> {
        self.slots.iter().filter(|(_, slot)| self.banks[slot.bank].trainable).map(|(name, _)| name.as_str())
    }

    pub fn max_norm(&self, name: &str) -> Option<MaxNorm> {
        self.slots.get(name)?.max_norm
    }

    /// The name, offset and PyTorch shape of each tensor in the bank with this index, in the bank's order.
    pub fn tensors_in(&self, bank: usize) -> Vec<(&str, usize, &[usize])> {
        let slots = self.slots.iter().filter(|(_, slot)| slot.bank == bank);
        let mut tensors: Vec<_> = slots.map(|(name, slot)| (name.as_str(), slot.offset, &slot.dims[..])).collect();
        tensors.sort_by_key(|&(_, offset, _)| offset);
        tensors
    }

    /// The tensor `name` as a variable, in its bank's companion `suffix`.
    pub fn variable<'g>(&self, graph: &'g Graph, name: &str, suffix: &str) -> Result<Tensor<'g>> {
        let slot = self.slots.get(name).ok_or_else(|| Error::Model(format!("there is no tensor `{name}`")))?;
        let region = Region { buffer: format!("{}{suffix}", self.banks[slot.bank].name), offset: slot.offset };
        Ok(match slot.dims[..] {
            [outer, channels, height, width] => graph.variable(region, [outer, height, width, channels]),
            _ => graph.variable(region, slot.dims.clone()),
        })
    }

    /// Writes the companion `suffix` of each bank that has one, from the tensors named `{name}{suffix}`.
    pub fn upload(&self, memory: &Memory, suffix: &str, weights: &Weights) -> Result<()> {
        for (index, buffer) in self.companions(memory, suffix) {
            let mut values = vec![0.0; self.banks[index].len];
            for (name, slot) in self.slots.iter().filter(|(_, slot)| slot.bank == index) {
                let name = format!("{name}{suffix}");
                let array = weights.get(&name).filter(|array| array.dims() == slot.dims);
                let array = array
                    .ok_or_else(|| Error::Model(format!("the tensor `{name}` of shape {:?} is missing", slot.dims)))?;
                slot.device_indices().zip(array.values()).for_each(|(at, &value)| values[at] = value);
            }
            memory.write(&buffer, &values)?;
        }
        Ok(())
    }

    /// The counterpart of [`upload`](Self::upload).
    pub fn download(&self, memory: &Memory, suffix: &str) -> Result<Weights> {
        block_on(self.download_async(memory, suffix))
    }

    pub async fn download_async(&self, memory: &Memory, suffix: &str) -> Result<Weights> {
        let mut weights = Weights::new();
        for (index, buffer) in self.companions(memory, suffix) {
            weights.extend(self.unpack(index, suffix, &memory.read_async::<f32>(&buffer).await?)?);
        }
        Ok(weights)
    }

    /// The tensors in the `values` of a bank, named `{name}{suffix}`.
    pub fn unpack(&self, bank: usize, suffix: &str, values: &[f32]) -> Result<Weights> {
        let array = |slot: &Slot| Array::new(slot.dims.clone(), slot.device_indices().map(|at| values[at]).collect());
        let slots = self.slots.iter().filter(|(_, slot)| slot.bank == bank);
        slots.map(|(name, slot)| Ok((format!("{name}{suffix}"), array(slot)?))).collect()
    }

    fn companions(&self, memory: &Memory, suffix: &str) -> Vec<(usize, String)> {
        let names = self.banks.iter().map(|bank| format!("{}{suffix}", bank.name));
        names.enumerate().filter(|(_, name)| memory.has(name)).collect()
    }
}

impl Slot {
    /// The index in the bank of each value, taken in PyTorch's order.
    fn device_indices(&self) -> impl Iterator<Item = usize> {
        let (outer, channels, taps) = match self.dims[..] {
            [outer, channels, height, width] => (outer, channels, height * width),
            _ => (1, 1, self.dims.iter().product()),
        };
        let starts = (0..outer * channels).map(move |i| self.offset + i / channels * channels * taps + i % channels);
        starts.flat_map(move |start| (0..taps).map(move |tap| start + tap * channels))
    }
}

/// Named tensors on a device. Clones share them, so inference can use weights while they train.
#[derive(Clone, Debug)]
pub struct DeviceWeights {
    pub(crate) memory: Memory,
    pub(crate) layout: Arc<Layout>,
}

impl DeviceWeights {
    /// Uploads a model's weights.
    pub fn of(gpu: &Gpu, model: &Model) -> Result<Self> {
        Self::new(gpu, &model.architecture().tensors(), model.weights())
    }

    /// Uploads `tensors`, taking their values from `weights`.
    pub fn new(gpu: &Gpu, tensors: &[TensorSpec], weights: &Weights) -> Result<Self> {
        let (layout, mut memory) = (Layout::new(tensors, gpu.target()), Memory::new(gpu));
        for bank in &layout.banks {
            memory.declare(&bank.name, bank.len)?;
        }
        layout.upload(&memory, "", weights)?;
        Ok(Self { memory, layout: Arc::new(layout) })
    }

    /// The device.
    pub fn gpu(&self) -> &Gpu {
        self.memory.gpu()
    }

    /// Waits for submitted work, and reads the tensors back in PyTorch's shapes and order.
    pub fn download(&self) -> Result<Weights> {
        block_on(self.download_async())
    }

    /// [`download`](Self::download) without blocking.
    pub async fn download_async(&self) -> Result<Weights> {
        self.layout.download_async(&self.memory, "").await
    }
}
