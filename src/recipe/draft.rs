//! A recipe before its data is known: how that data is to be scaled, and what the recipe then becomes.

use super::{Layer, Loss, Recipe};
use crate::Result;
use crate::data::{DataSettings, Dataset, Needs, Preprocessing, Scaling, Schema, Subset, Transform, hold_out};

/// Who wrote a recipe.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Author {
    /// The user, whose recipe is followed to the letter.
    User,
    BuiltIn,
    /// The run itself, once it has seen the data.
    Chosen,
}

/// Gives examples in memory the recipe and the scales that `autoenc train` gives an array.
#[derive(Clone, Debug)]
pub struct Draft {
    recipe: Recipe,
    author: Author,
    overrides: Vec<String>,
}

impl Draft {
    /// `recipe` is TOML, or a built-in one's name; without it, the data decides. `overrides` are `KEY=VALUE`.
    pub fn new(recipe: Option<&str>, overrides: Vec<String>) -> Result<Self> {
        let (mut recipe, author) = match recipe {
            None => return Ok(Self { recipe: Recipe::stand_in(&overrides)?, author: Author::Chosen, overrides }),
            Some(text) if text.contains('=') => (Recipe::from_toml(text)?, Author::User),
            Some(name) => {
                Recipe::built_in(name).map(|it| (Recipe { data: it.data.for_arrays(), ..it }, Author::BuiltIn))?
            }
        };
        recipe.set_all(&overrides).map(|()| Self { recipe, author, overrides })
    }

    /// The recipe so far. Where the data decides, its layers are stand-ins.
    pub fn recipe(&self) -> &Recipe {
        &self.recipe
    }

    /// The recipe for these examples. It also gives `preprocessing` its scales, from the rows that are not held out.
    pub fn settle(
        self,
        inputs: &dyn Dataset,
        targets: Option<&dyn Dataset>,
        preprocessing: &mut Preprocessing,
    ) -> Result<Recipe> {
        let Self { recipe, author, overrides } = self;
        let (scaling, needs) = recipe.scaling_by(author, &overrides);
        let fit = |data, transform: &mut Transform| {
            let training = recipe.training_rows(data)?;
            transform.fit_in_memory(&training, recipe.data.scaling.or(scaling), needs).map(|()| training)
        };
        let inputs = fit(inputs, &mut preprocessing.input)?;
        let targets = targets.map(|targets| fit(targets, preprocessing.target.get_or_insert_default())).transpose()?;
        let wanted = preprocessing.output().scaled(targets.as_ref().unwrap_or(&inputs));
        match author {
            Author::User => Ok(recipe),
            Author::BuiltIn => recipe.adapted(preprocessing, &wanted, &overrides),
            Author::Chosen => Recipe::chosen(&inputs, targets.as_ref().map(|it| it as _), preprocessing, &overrides)
                .inspect(|recipe| _ = recipe.share_scales(preprocessing)),
        }
    }
}

impl DataSettings {
    /// Without the keys for image files and text.
    pub(crate) fn for_arrays(&self) -> Self {
        Self { scaling: self.scaling, ..Self::default() }
    }
}

impl Recipe {
    /// The rows of `data` that its `validation_split` does not hold out.
    pub fn training_rows<'a>(&self, data: &'a dyn Dataset) -> Result<impl Dataset + use<'a>> {
        Subset::new(data, hold_out(data.len(), None, None, self.train.validation_split, self.train.seed).0)
    }

    /// One that holds the overrides which matter before the data is read, and so before layers can be chosen.
    pub(crate) fn stand_in(overrides: &[String]) -> Result<Self> {
        let layers = ["encoder", "decoder", "unpooling", "output", "pretrain.layers", "layers"];
        let mut recipe = Self::new([Layer::dense(1)]);
        recipe.set_all(overrides.iter().filter(|assignment| !sets_any(assignment, &layers)))?;
        Ok(recipe)
    }

    /// The scaling of its data where it names none, and what it needs of that.
    pub(crate) fn scaling_by(&self, author: Author, overrides: &[String]) -> (Option<Scaling>, Needs) {
        let (train, adapts) = (&self.train, author != Author::User && self.data.scaling.is_none());
        let mut needs = self.needs(adapts);
        // A sigmoid that the user asks for cannot be given up.
        needs.unit_range |= overrides.iter().any(|it| sets_any(it, &["output", "decoder"]) && it.contains("sigmoid"));
        // Noise and penalties are given for data as it is, so that is left alone where it can be.
        let is_plain = train.regularisers == Default::default() && train.loss != Loss::Bce && self.pretrain.is_none();
        needs.keeps_unit_data &= !(author == Author::Chosen && is_plain);
        needs.keeps_photographs = author == Author::Chosen && self.only_denoises(overrides);
        // Counts must stay counts.
        ((adapts && train.loss != Loss::CrossEntropy).then_some(Scaling::Auto), needs)
    }

    /// One that suits these training rows.
    pub(crate) fn chosen(
        inputs: &dyn Dataset,
        targets: Option<&dyn Dataset>,
        preprocessing: &Preprocessing,
        overrides: &[String],
    ) -> Result<Self> {
        let restoring = Self::for_restoring(inputs, targets, preprocessing, overrides)?;
        let mut recipe = restoring.map_or_else(|| Self::for_data(inputs, targets, preprocessing), Ok)?;
        recipe.note_scaling(preprocessing);
        recipe.data.dates = preprocessing.input.table.as_ref().is_some_and(Schema::takes_dates).then_some(true);
        recipe.set_all(overrides)?;
        // Pre-training alone would leave a predictor untrained.
        recipe.train.predictor.take_if(|_| recipe.classifier.is_some() || recipe.train.epochs == 0);
        // The warm-up was chosen for the whole run, and must not swallow a shortened one. Its own override still wins.
        let train = &mut recipe.train;
        let steps = inputs.len().div_ceil(train.batch_size).saturating_mul(train.epochs);
        train.warmup_steps = (steps / 20).min(train.warmup_steps as usize) as u32;
        train.predictor.iter_mut().for_each(|predictor| predictor.pace(train.epochs));
        recipe.set_all(overrides)?;
        Ok(recipe)
    }

    /// A built-in one with the scaling that its data got, and an output that can reach the `wanted` rows.
    pub(crate) fn adapted(
        mut self,
        preprocessing: &Preprocessing,
        wanted: &dyn Dataset,
        overrides: &[String],
    ) -> Result<Self> {
        if self.is_residual() {
            self.fit_residual(wanted.shape(), wanted.len(), 1);
            self.set_all(overrides)?;
        }
        if self.note_scaling(preprocessing) {
            self.adapt_output(wanted)?;
            self.set_all(overrides)?;
        }
        Ok(self)
    }

    /// Notes that its data is scaled automatically, if it is.
    fn note_scaling(&mut self, preprocessing: &Preprocessing) -> bool {
        let sides = [&preprocessing.input, preprocessing.output()].map(|side| side.scaling);
        let is_automatic = self.data.scaling.is_none() && sides.contains(&Some(Scaling::Auto));
        self.data.scaling = self.data.scaling.or(is_automatic.then_some(Scaling::Auto));
        is_automatic
    }
}

fn sets_any(assignment: &str, keys: &[&str]) -> bool {
    keys.iter().any(|key| assignment.trim_start().trim_start_matches("model.").starts_with(key))
}
