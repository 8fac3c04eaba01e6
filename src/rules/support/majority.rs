//! Finds the odd ones out.

use std::collections::BTreeMap;

/// Things split into the commonest value's and the rest.
#[derive(Debug)]
pub struct Split<V, T> {
    pub usual: V,
    /// One that has the usual value.
    pub example: T,
    pub odd: Vec<(V, T)>,
    /// Another value is as common, so the greatest was taken as usual.
    pub tied: bool,
}

/// Nothing if all agree.
pub fn odd_ones<V: Ord + Clone, T>(all: impl IntoIterator<Item = (V, T)>) -> Option<Split<V, T>> {
    let all: Vec<_> = all.into_iter().collect();
    if all.iter().all(|(value, _)| *value == all[0].0) {
        return None;
    }
    let mut votes = BTreeMap::<&V, usize>::new();
    all.iter().for_each(|(value, _)| *votes.entry(value).or_default() += 1);
    let (&usual, &most) = votes.iter().max_by_key(|&(_, count)| count)?;
    let usual = usual.clone();
    let tied = votes.values().filter(|&&count| count == most).count() > 1;
    let (agreeing, odd): (Vec<_>, Vec<_>) = all.into_iter().partition(|(value, _)| *value == usual);
    Some(Split { usual, example: agreeing.into_iter().next()?.1, odd, tied })
}
