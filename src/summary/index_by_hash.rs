//! A map from a good 64-bit hash to an index. Every line needs a lookup, and this takes a third of the instructions
//! of hashbrown's (benchmark: `ranks`).

#[derive(Debug, Clone)]
pub(super) struct IndexByHash {
    /// A power of two, and at most half full. An entry stands in the first free slot from that of its hash.
    slots: Vec<Slot>,
    len: usize,
}

#[derive(Debug, Clone, Copy)]
#[repr(Rust, packed(4))]
struct Slot {
    hash: u64,
    index: u32,
}

const FREE: Slot = Slot { hash: 0, index: u32::MAX };

impl Default for IndexByHash {
    fn default() -> Self {
        Self { slots: vec![FREE; 64], len: 0 }
    }
}

impl IndexByHash {
    #[inline(always)]
    pub fn get(&self, hash: u64) -> Option<u32> {
        Some(self.slots[self.place(hash)].index).filter(|&index| index != FREE.index)
    }

    pub fn set(&mut self, hash: u64, index: u32) {
        let place = self.place(hash);
        self.len += usize::from(self.slots[place].index == FREE.index);
        self.slots[place] = Slot { hash, index };
        if 2 * self.len > self.slots.len() {
            let larger = Self { slots: vec![FREE; 2 * self.slots.len()], len: 0 };
            let entries =
                std::mem::replace(self, larger).slots.into_iter().filter(|slot| slot.index != FREE.index);
            entries.for_each(|Slot { hash, index }| self.set(hash, index));
        }
    }

    /// The slot that has this hash, or else the free one that would get it.
    #[inline(always)]
    fn place(&self, hash: u64) -> usize {
        let mut place = hash as usize;
        loop {
            place &= self.slots.len() - 1;
            let slot = self.slots[place];
            if slot.hash == hash || slot.index == FREE.index {
                return place;
            }
            place += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hashes_that_share_a_slot_keep_their_latest_indices() {
        let hash = |number: u32| u64::from(number) << 32 | u64::from(u32::MAX * (number % 2));
        let mut map = IndexByHash::default();
        (0..200).for_each(|number| map.set(hash(number), number));
        map.set(hash(7), 1000);
        let found = [0, 7, 8, 199, 200].map(|number| map.get(hash(number)));
        assert_eq!(found, [Some(0), Some(1000), Some(8), Some(199), None]);
    }
}
