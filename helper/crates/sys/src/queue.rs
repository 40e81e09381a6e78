//! Frames that wait to be sent together.

#[derive(Default)]
pub struct Queue {
    bytes: Vec<u8>,
    /// Where in `bytes` each frame starts and ends.
    frames: Vec<(usize, usize)>,
}

impl Queue {
    /// Adds the frame that `write` appends to what the vector holds, and returns its length.
    #[inline]
    pub fn push_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> usize {
        let start = self.bytes.len();
        write(&mut self.bytes);
        self.frames.push((start, self.bytes.len()));
        self.bytes.len() - start
    }

    #[inline]
    pub fn frames(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.frames.iter().map(|&(start, end)| &self.bytes[start..end])
    }

    #[inline]
    pub fn clear(&mut self) {
        self.frames.clear();
        self.bytes.clear();
    }
}
