//! Shares scratch buffers between intermediate results whose lives do not overlap.

use super::{Buffer, Dispatch};

/// The dispatches bind one scratch buffer for each of `temporaries`, which gives their sizes. Renumbers them to as
/// few as lifetimes allow, and returns those buffers' sizes.
pub(super) fn share_by_lifetime(dispatches: &mut [Dispatch], temporaries: &[usize]) -> Vec<usize> {
    let mut last_use = vec![0; temporaries.len()];
    for (time, dispatch) in dispatches.iter().enumerate() {
        for buffer in &dispatch.buffers {
            if let Buffer::Scratch(temporary) = buffer {
                last_use[*temporary] = time;
            }
        }
    }

    let mut slots: Vec<Slot> = Vec::new();
    let mut slot_of = vec![None; temporaries.len()];
    for (time, dispatch) in dispatches.iter_mut().enumerate() {
        for buffer in &mut dispatch.buffers {
            if let Buffer::Scratch(index) = buffer {
                let (size, busy_until) = (temporaries[*index], last_use[*index]);
                *index = *slot_of[*index].get_or_insert_with(|| claim(&mut slots, time, Slot { size, busy_until }));
            }
        }
    }
    slots.into_iter().map(|slot| slot.size).collect()
}

struct Slot {
    size: usize,
    busy_until: usize,
}

/// Takes the free slot that is nearest in size, preferring one that need not grow.
fn claim(slots: &mut Vec<Slot>, time: usize, wanted: Slot) -> usize {
    // A small result in a large buffer would make the next large one allocate.
    let suits = |slot: &Slot| slot.busy_until < time && slot.size / 16 <= wanted.size;
    let free = slots.iter().enumerate().filter(|(_, slot)| suits(slot));
    match free.min_by_key(|(_, slot)| (slot.size < wanted.size, slot.size.abs_diff(wanted.size))) {
        Some((index, slot)) => {
            slots[index] = Slot { size: slot.size.max(wanted.size), ..wanted };
            index
        }
        None => {
            slots.push(wanted);
            slots.len() - 1
        }
    }
}
