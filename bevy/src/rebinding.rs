//! Keeps a camera's binding in step with its model, settings and size.

use std::time::Duration;

use autoenc::Gpu;
use autoenc::embed::Background;
use bevy::platform::time::Instant;
use bevy::prelude::*;

use crate::ModelStatus;
use crate::binding::{Binding, Request};

/// How long a new size must last, so that dragging a window's edge binds once, at the end.
const RESIZE_DELAY: Duration = Duration::from_millis(150);

#[derive(Component, Default)]
pub struct Rebinding {
    /// It stays in use while its successor is bound, if it still fits the picture.
    pub(crate) binding: Option<Binding>,
    request: Option<Request>,
    /// When to start on `request`, if that has not been done.
    due: Option<Instant>,
    job: Option<Background<Binding>>,
    error: Option<String>,
}

impl Rebinding {
    /// Moves towards `wanted`, and never waits. It gives an error once, and not again at each new size.
    pub(crate) fn update(&mut self, gpu: &Gpu, wanted: Request) -> Option<&str> {
        let now = Instant::now();
        if let Some(earlier) = self.request.replace(wanted.clone()) {
            if (Request { picture: wanted.picture, ..earlier }) != wanted {
                (self.error, self.due) = (None, Some(now));
            }
            if earlier.picture != wanted.picture {
                (self.binding, self.due) = (None, Some(now + RESIZE_DELAY));
            }
        } else {
            self.due = Some(now);
        }

        let had_failed = self.error.is_some();
        if let Some(result) = self.job.as_mut().and_then(Background::take) {
            self.job = None;
            if self.due.is_none() {
                self.error = result.as_ref().err().map(ToString::to_string);
                self.binding = result.ok();
            }
        }
        if self.job.is_none() && self.due.take_if(|due| *due <= now).is_some() {
            let own = gpu.clone();
            self.job = Some(Background::start(gpu, move || Binding::new(&own, &wanted)));
        }
        self.error.as_deref().filter(|_| !had_failed)
    }

    pub(crate) fn status(&self) -> ModelStatus {
        match (&self.error, &self.binding) {
            (Some(error), _) => ModelStatus::Failed(error.clone()),
            (None, Some(binding)) if binding.has_output && self.job.is_none() => ModelStatus::Running,
            (None, _) => ModelStatus::Waiting,
        }
    }
}
