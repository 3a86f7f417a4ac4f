//! A classifier's results as files.

use super::{Destination, Format, RowWriter, npy};
use crate::data::{Column, Schema, Transform};
use crate::{Result, Shape};

impl<'a> Destination<'a> {
    /// Writes each row's class, given as its number among `names` and its probability.
    ///
    /// A table gets the columns `predicted` and `probability`. An array is a labels file: whole numbers, one a row,
    /// which are the classes' names if those are all whole numbers.
    pub fn predictions(&self, names: &[String], rows: &[(usize, f32)]) -> Result<()> {
        self.classes(names, &Vec::from_iter(rows.iter().map(|&(class, chance)| (Some(class), chance))), "probability")
    }

    /// The same, with `measure` as the name of the number beside each class. A row may have no class.
    pub(crate) fn classes(&self, names: &[String], rows: &[(Option<usize>, f32)], measure: &str) -> Result<()> {
        if let Some(class) = rows.iter().filter_map(|&(class, _)| class).find(|&class| class >= names.len()) {
            return Err(self.fault(&format!("there is no class {class} among {}", names.len())));
        }
        if self.format()? == Format::Npy {
            let named: Option<Vec<i64>> = names.iter().map(|name| name.parse().ok()).collect();
            let number = |class: usize| named.as_ref().map_or(class as i64, |named| named[class]);
            let numbers = rows.iter().map(|&(class, _)| class.map_or(-1, number));
            let bytes: Vec<u8> =
                npy::header("i8", &[rows.len()]).into_iter().chain(numbers.flat_map(i64::to_ne_bytes)).collect();
            return self.claim()?.write(&bytes);
        }
        let predicted = Column::new("predicted", [names, &[String::new()]].concat());
        let mut writer = self.table_of(rows.len(), vec![predicted, number_column(measure.into())])?;
        for &(class, probability) in rows {
            let marks = (0..=names.len()).map(|other| f32::from(other == class.unwrap_or(names.len())));
            writer.write(&Vec::from_iter(marks.chain([probability])))?;
        }
        writer.finish()
    }

    /// Starts an array or table of `rows` rows with a probability for each of the classes with these `names`.
    pub fn probabilities(&self, rows: usize, names: &[String]) -> Result<RowWriter<'a>> {
        self.table_of(rows, names.iter().map(|name| number_column(format!("p_{name}"))).collect())
    }

    /// Refuses a path that cannot take classes.
    pub(crate) fn check_classes(&self) -> Result<()> {
        match self.format() {
            Ok(Format::Npy | Format::Table { .. }) => Ok(()),
            _ => Err(self.fault("classes are written as .npy, .csv or .tsv")),
        }
    }

    fn table_of(&self, rows: usize, columns: Vec<Column>) -> Result<RowWriter<'a>> {
        self.check_classes()?;
        let schema = Schema { columns, ..Schema::default() };
        let shape = Shape::Features(schema.features());
        self.start(rows, shape, &Transform { table: Some(schema), ..Transform::default() }, "")
    }
}

fn number_column(name: String) -> Column {
    Column::new(name, Vec::new())
}
