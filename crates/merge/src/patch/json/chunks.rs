//! A list in pieces, so that an edit in the middle of a long one shifts only a piece.
//!
//! A patch has too few operations for a piece to need splitting. A balanced tree (`imbl::Vector`) was far slower here.

use itertools::Itertools;

const CHUNK: usize = 2048;

pub(super) struct Chunks<T> {
    chunks: Vec<Vec<T>>,
    len: usize,
}

impl<T> Chunks<T> {
    pub(super) fn new(items: impl ExactSizeIterator<Item = T>) -> Self {
        Self { len: items.len(), chunks: items.chunks(CHUNK).into_iter().map(Iterator::collect).collect() }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &T> {
        self.chunks.iter().flatten()
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.chunks.iter_mut().flatten()
    }

    pub(super) fn get_mut(&mut self, index: usize) -> Option<&mut T> {
        self.locate(index).and_then(|(chunk, at)| chunk.get_mut(at))
    }

    pub(super) fn remove(&mut self, index: usize) -> Option<T> {
        let item = self.locate(index).map(|(chunk, at)| chunk.remove(at))?;
        self.len -= 1;
        Some(item)
    }

    /// Any index past the last item appends.
    pub(super) fn insert(&mut self, index: usize, item: T) {
        self.len += 1;
        if let Some((chunk, at)) = self.locate(index) {
            chunk.insert(at, item);
        } else if let Some(last) = self.chunks.last_mut() {
            last.push(item);
        } else {
            self.chunks.push(vec![item]);
        }
    }

    fn locate(&mut self, mut index: usize) -> Option<(&mut Vec<T>, usize)> {
        for chunk in &mut self.chunks {
            match index.checked_sub(chunk.len()) {
                Some(further) => index = further,
                None => return Some((chunk, index)),
            }
        }
        None
    }
}
