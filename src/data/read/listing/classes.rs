//! The classes that sub-folders stand for.

/// What the parts of a published data set are called.
const SPLITS: [&str; 11] =
    ["train", "training", "val", "valid", "validation", "dev", "test", "testing", "eval", "evaluation", "holdout"];

/// Each file's folder, less the outer folders that all share and the levels that only divide the data into splits.
pub fn of_files<'a>(names: impl Iterator<Item = &'a str>, known: &[String]) -> Vec<String> {
    let folder = |name: &'a str| name.rsplit_once('/').map_or(Vec::new(), |(folder, _)| folder.split('/').collect());
    let mut folders: Vec<Vec<&str>> = names.map(folder).collect();
    loop {
        let is_shared = folders.iter().all(|folder| folder.len() > 1 && folder[0] == folders[0][0]);
        let depth = folders.iter().map(Vec::len).max().unwrap_or(0);
        // A model may have a class that is called `train`, or `train/cat`.
        let is_known = || folders.iter().any(|folder| known.contains(&folder.join("/")));
        let level = match (0..depth).find(|&level| is_split(&folders, level)) {
            _ if is_shared && depth > 0 => 0,
            Some(level) if !is_known() => level,
            _ => return folders.iter().map(|folder| folder.join("/")).collect(),
        };
        for folder in folders.iter_mut().filter(|folder| folder.len() > level) {
            folder.remove(level);
        }
    }
}

/// Whether the names at this level differ only in the split that they name, as `train2017` and `val2017` do.
fn is_split(folders: &[Vec<&str>], level: usize) -> bool {
    let names = folders.iter().filter_map(|folder| folder.get(level)).map(|name| name.to_lowercase());
    let mut rests = names.filter(|name| !["unlabelled", "unlabeled"].contains(&name.as_str())).map(|name| {
        let split = name.split(|letter: char| !letter.is_alphabetic()).find(|word| SPLITS.contains(word))?;
        Some(name.replacen(split, "", 1))
    });
    let first = rests.next().flatten();
    first.is_some() && rests.all(|rest| rest == first)
}
