//! Opening the rows of an index, or its queries.

use crate::Result;
use crate::data::{Data, DataSettings, Unit};
use crate::model::Model;
use crate::run::{DataFiles, Monitor, SavedModel};

impl DataFiles {
    /// As [`open_whole`](Self::open_whole), but documents need none of the model's words.
    pub(super) fn open_to_search(&self, model: &Model, settings: &DataSettings, monitor: &dyn Monitor) -> Result<Data> {
        let (layers, stored) = (model.architecture(), model.preprocessing());
        if stored.input.vocabulary.as_ref().is_none_or(|known| known.unit != Unit::Document) {
            return self.open_whole(model, settings, monitor);
        }
        self.open(settings, monitor, |source| {
            source.clone().for_search().open_as(stored, layers.input, layers.output())
        })
    }
}

impl SavedModel<'_> {
    pub(super) fn open_to_search(&self, files: &DataFiles) -> Result<Data> {
        files.open_to_search(&self.model, &self.settings, self.monitor).inspect(|data| self.note(&data.notes))
    }
}
