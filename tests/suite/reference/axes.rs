//! Operations along any axes, by coordinates.

use super::Values;

impl Values {
    /// A tensor of `dims` whose value at each place is `value` of its coordinates.
    fn from_places(dims: &[usize], value: impl Fn(Vec<usize>) -> f64) -> Self {
        Self::from_fn(dims, |at| value(coordinates(at, dims)))
    }

    /// The index of a place, where an axis of one value stands for any.
    fn index(&self, place: &[usize]) -> usize {
        let own = &place[place.len() - self.dims.len()..];
        own.iter().zip(&self.dims).fold(0, |index, (&at, &extent)| index * extent + if extent == 1 { 0 } else { at })
    }

    fn at(&self, place: &[usize]) -> f64 {
        self.data[self.index(place)]
    }

    pub fn broadcast(&self, dims: &[usize]) -> Self {
        Self::from_places(dims, |place| self.at(&place))
    }

    fn fold_over(&self, axes: &[usize], start: f64, combine: impl Fn(f64, f64) -> f64) -> Self {
        let dims = axes.iter().fold(self.dims.clone(), |dims, &axis| with(&dims, axis, 1));
        let mut result = Self::from_fn(&dims, |_| start);
        for (at, &value) in self.data.iter().enumerate() {
            let index = result.index(&coordinates(at, &self.dims));
            result.data[index] = combine(result.data[index], value);
        }
        result
    }

    pub fn sum_over(&self, axes: &[usize]) -> Self {
        self.fold_over(axes, 0.0, |a, b| a + b)
    }

    pub fn max_over(&self, axes: &[usize]) -> Self {
        self.fold_over(axes, f64::NEG_INFINITY, f64::max)
    }

    pub fn permute(&self, order: &[usize]) -> Self {
        Self::from_places(&Vec::from_iter(order.iter().map(|&axis| self.dims[axis])), |place| {
            let own = (0..order.len()).map(|axis| place[order.iter().position(|&it| it == axis).unwrap()]);
            self.at(&Vec::from_iter(own))
        })
    }

    pub fn slice(&self, axis: usize, first: isize, count: usize) -> Self {
        Self::from_places(&with(&self.dims, axis, count), |place| {
            let at = place[axis].checked_add_signed(first).filter(|&at| at < self.dims[axis]);
            at.map_or(0.0, |at| self.at(&with(&place, axis, at)))
        })
    }

    pub fn concat_along(&self, axis: usize, other: &Self) -> Self {
        let count = self.dims[axis] + other.dims[axis];
        self.slice(axis, 0, count).plus(&other.slice(axis, -(self.dims[axis] as isize), count))
    }

    pub fn resample(&self, axis: usize, taps: &[Vec<(usize, f32)>]) -> Self {
        Self::from_places(&with(&self.dims, axis, taps.len()), |place| {
            taps[place[axis]].iter().map(|&(at, weight)| f64::from(weight) * self.at(&with(&place, axis, at))).sum()
        })
    }

    /// The index of the value that each of `indices` names.
    fn gathered(&self, axis: usize, indices: &Self) -> Self {
        Self::from_places(&indices.dims, |place| {
            self.index(&with(&place, axis, (indices.at(&place) as usize).min(self.dims[axis] - 1))) as f64
        })
    }

    pub fn gather(&self, axis: usize, indices: &Self) -> Self {
        self.gathered(axis, indices).map(|index| self.data[index as usize])
    }

    /// The adjoint of a gather from `len` positions.
    pub fn scatter(&self, axis: usize, indices: &Self, len: usize) -> Self {
        let mut sums = Self::zeros(&with(&self.dims, axis, len));
        for (index, value) in sums.gathered(axis, indices).data.into_iter().zip(&self.data) {
            sums.data[index as usize] += value;
        }
        sums
    }

    pub fn top_k(&self, k: usize) -> Self {
        let ranked = self.data.chunks(self.columns()).flat_map(|row| {
            let mut order = Vec::from_iter(0..row.len());
            order.sort_by(|&a, &b| row[b].partial_cmp(&row[a]).unwrap());
            order.into_iter().take(k).map(|column| column as f64)
        });
        Self::new(&with(&self.dims, self.dims.len() - 1, k), &Vec::from_iter(ranked))
    }

    /// A product for each entry of the first axis.
    pub fn products(&self, other: &Self, transposed: [bool; 2]) -> Self {
        let matrix = |all: &Self, at: usize| {
            let len = all.dims[1] * all.dims[2];
            Self::new(&all.dims[1..], &all.data[at * len..][..len])
        };
        let each = Vec::from_iter((0..self.dims[0]).map(|at| matrix(self, at).product(&matrix(other, at), transposed)));
        let data = Vec::from_iter(each.iter().flat_map(|product| product.data.clone()));
        Self::new(&[&self.dims[..1], &each[0].dims].concat(), &data)
    }

    /// This weight of a convolution in groups as that of a plain one, with zeros between the groups.
    pub fn ungrouped(&self, groups: usize) -> Self {
        Self::from_places(&with(&self.dims, 3, self.dims[3] * groups), |place| {
            let meet = place[0] / (self.dims[0] / groups) == place[3] / self.dims[3];
            if meet { self.at(&with(&place, 3, place[3] % self.dims[3])) } else { 0.0 }
        })
    }

    /// What the groups keep of this weight of a plain convolution.
    pub fn grouped(&self, groups: usize) -> Self {
        let [small, large] = [self.dims[0] / groups, self.dims[3] / groups];
        Self::from_places(&with(&self.dims, 3, large), |place| {
            self.at(&with(&place, 3, place[0] / small * large + place[3]))
        })
    }
}

fn coordinates(at: usize, dims: &[usize]) -> Vec<usize> {
    (0..dims.len()).map(|axis| at / dims[axis + 1..].iter().product::<usize>() % dims[axis]).collect()
}

fn with(numbers: &[usize], axis: usize, number: usize) -> Vec<usize> {
    [&numbers[..axis], &[number], &numbers[axis + 1..]].concat()
}
