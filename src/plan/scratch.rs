//! Shares scratch buffers between intermediate results whose lives do not overlap.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::{Buffer, Dispatch, Target};

/// A dispatch that writes at most this many words leaves a large GPU room for another.
const SMALL_RESULT: usize = 1 << 20;

struct Slot {
    size: usize,
    /// The first and last dispatch of each of its tenants.
    lives: BTreeMap<usize, usize>,
}

/// The dispatches bind one scratch buffer for each of `temporaries`, which gives their sizes. Renumbers them to as
/// few as lifetimes allow, and returns those buffers' sizes.
pub(super) fn share_by_lifetime(dispatches: &mut [Dispatch], temporaries: &[usize], target: &Target) -> Vec<usize> {
    let mut lives: Vec<Option<RangeInclusive<usize>>> = vec![None; temporaries.len()];
    for (time, dispatch) in dispatches.iter().enumerate() {
        for temporary in scratch(dispatch) {
            lives[temporary] = Some(lives[temporary].as_ref().map_or(time, |life| *life.start())..=time);
        }
    }
    let born = |temporary: usize| lives[temporary].as_ref().map(|life| *life.start());
    // wgpu puts a barrier before a dispatch that writes a buffer which the pass has used. A dispatch that needs nothing
    // from the one before it gets a fresh buffer, so that the two can run together.
    let can_overlap = |time: usize| time > 0 && scratch(&dispatches[time]).all(|it| born(it) != Some(time - 1));
    let is_fresh =
        |temporary: usize, time| !target.is_software && temporaries[temporary] <= SMALL_RESULT && can_overlap(time);

    // Placing the largest first lets the small ones fill the gaps.
    let mut order = Vec::from_iter(lives.iter().enumerate().filter_map(|(it, life)| Some((it, life.clone()?))));
    order.sort_by_key(|&(temporary, _)| Reverse(temporaries[temporary]));
    let (mut slots, mut slot_of) = (Vec::<Slot>::new(), vec![0; temporaries.len()]);
    for (temporary, life) in order {
        let life = if is_fresh(temporary, *life.start()) { 0..=*life.end() } else { life };
        let is_free = |slot: &Slot| slot.lives.range(..=life.end()).next_back().is_none_or(|it| it.1 < life.start());
        slot_of[temporary] = slots.iter().rposition(is_free).unwrap_or_else(|| {
            slots.push(Slot { size: temporaries[temporary], lives: BTreeMap::new() });
            slots.len() - 1
        });
        slots[slot_of[temporary]].lives.insert(*life.start(), *life.end());
    }
    for buffer in dispatches.iter_mut().flat_map(|dispatch| &mut dispatch.buffers) {
        if let Buffer::Scratch(index) = buffer {
            *index = slot_of[*index];
        }
    }
    slots.into_iter().map(|slot| slot.size).collect()
}

fn scratch(dispatch: &Dispatch) -> impl Iterator<Item = usize> {
    dispatch.buffers.iter().filter_map(|buffer| if let Buffer::Scratch(index) = buffer { Some(*index) } else { None })
}
