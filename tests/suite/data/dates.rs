//! The numbers that a table's dates give.

use autoenc::data::{DataSettings, DataSource, Scaling};

use crate::run::folder::Folder;

/// The names and the values of the columns that come from the dates `from` and `to`.
fn derived(rows: &[[&str; 2]]) -> (Vec<String>, Vec<Vec<f32>>) {
    let folder = Folder::new();
    folder.write(
        "t.csv",
        format!("size|from|to\n{}", String::from_iter(rows.iter().map(|[from, to]| format!("1|{from}|{to}\n")))),
    );
    let settings = DataSettings { dates: Some(true), scaling: Some(Scaling::None), ..DataSettings::default() };
    let data = DataSource::new(folder.path("t.csv")).settings(&settings).open(None).unwrap();
    let names = data.preprocessing.input.table.unwrap().columns.into_iter().skip(1).map(|column| column.name).collect();
    (names, (0..rows.len()).map(|row| data.examples.values(row).unwrap()[1..].into()).collect())
}

#[test]
fn every_way_to_write_a_time_gives_the_same_hour_and_gap() {
    for rows in [
        [["2024-02-28 23:30:00", "2024-02-29 00:15:00"], ["2024-12-31 06:00:00", "2024-12-31 06:00:30"]],
        [
            ["2024-02-28T23:30:00Z", "2024-02-29T02:15:00+02:00"],
            ["2024-12-31T06:00:00.0-0500", "2024-12-31T11:00:30.0Z"],
        ],
        [["28.02.2024 23:30", "29.02.2024 00:15"], ["31.12.2024 06:00", "31.12.2024 06:00:30"]],
        [["28/02/24 23:30", "29/02/24 0:15"], ["31/12/24 6:00", "31/12/24 6:00:30"]],
        [["2/28/2024 11:30 PM", "2/29/2024 12:15 AM"], ["12/31/2024 6:00 am", "12/31/2024 6:00:30 am"]],
        [
            ["Wed Feb 28 23:30:00 2024", "29 February 2024 00:15"],
            ["Dec 31st, 2024 6:00am", "Tue, 31 Dec 2024 06:00:30 +0000"],
        ],
        [["23:30", "00:15"], ["06:00", "06:00:30"]],
    ] {
        let (names, values) = derived(&rows);
        assert_eq!(names, ["from (hour)", "to - from (minutes)"], "{rows:?}");
        assert_eq!(values, [[23.5, 45.0], [6.0, 0.5]], "{rows:?}");
    }
}

#[test]
fn days_give_gaps_alone_and_both_columns_share_their_order_of_day_and_month() {
    for rows in [
        [["01/02/2024", "03/02/2024"], ["05/03/2024", "20/03/2024"]],
        [["02/01/2024", "02/03/2024"], ["03/05/2024", "03/20/2024"]],
    ] {
        assert_eq!(derived(&rows), (vec!["to - from (days)".into()], vec![vec![2.0], vec![15.0]]));
    }
    // Nothing tells whether these are two days or two months apart.
    assert_eq!(derived(&[["01/02/2024", "03/02/2024"], ["05/03/2024", "06/03/2024"]]).0, [""; 0]);
    assert!(derived(&[["2024-01-01", "2024-01-03"], ["2024-01-02", ""]]).1[1][0].is_nan());
}
