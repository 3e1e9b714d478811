use crate::model::Units;

/// Corrections to a log's running totals, so that a refund need not rewrite every later hit.
///
/// It is a Fenwick tree that sums suffixes, not prefixes, so hits appended later need no node.
#[derive(Default)]
pub struct Refunds {
    nodes: Vec<Units>,
    /// Hits that were refunded whole and only take up room.
    pub emptied: usize,
}

fn lowest_bit(position: usize) -> usize {
    position & position.wrapping_neg()
}

impl Refunds {
    pub fn add(&mut self, index: usize, units: Units) {
        let mut position = index + 1;
        if self.nodes.len() < position {
            self.nodes.resize(position, 0);
        }
        while position > 0 {
            self.nodes[position - 1] = self.nodes[position - 1].wrapping_add(units);
            position -= lowest_bit(position);
        }
    }

    /// Units refunded from the hit at `index` and all later ones.
    pub fn since(&self, index: usize) -> Units {
        let (mut position, mut sum) = (index + 1, 0 as Units);
        while let Some(node) = self.nodes.get(position - 1) {
            sum = sum.wrapping_add(*node);
            position += lowest_bit(position);
        }
        sum
    }

    /// What `since` gives for each index in turn, in linear time. It gives 0 for later ones.
    pub fn into_sums(mut self) -> Vec<Units> {
        for index in (0..self.nodes.len()).rev() {
            let later = *self.nodes.get(index + lowest_bit(index + 1)).unwrap_or(&0);
            self.nodes[index] = self.nodes[index].wrapping_add(later);
        }
        self.nodes
    }
}
