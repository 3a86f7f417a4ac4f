//! A TIFF file as the decoder is to see it: one page comes first, and some of its tags have other values.

use std::io::{self, Read, Seek, SeekFrom};

use tiff::tags::{Tag, Type};

pub struct View<R> {
    file: R,
    position: u64,
    /// Bytes that stand in for the file's, by offset.
    patches: Vec<(u64, Vec<u8>)>,
    /// Whether each byte's bits are given in reverse order. It is for pixel data, so is set once the tags are read.
    pub reverses_bits: bool,
}

impl<R: Read + Seek> View<R> {
    /// The view of the page whose directory lies at `offset`, with these `values` in place of its own.
    pub fn new(mut file: R, offset: u64, values: &[(Tag, u32)]) -> io::Result<Self> {
        file.rewind()?;
        let mut start = [0; 4];
        file.read_exact(&mut start)?;
        let (is_little, is_big_tiff) = (start[0] == b'I', start.contains(&43));
        let number = |bytes: &[u8]| {
            let push = |number: u64, byte: &u8| (number << 8) | u64::from(*byte);
            if is_little { bytes.iter().rev().fold(0, push) } else { bytes.iter().fold(0, push) }
        };
        let bytes = |number: u64, width: usize| match is_little {
            true => number.to_le_bytes()[..width].to_vec(),
            false => number.to_be_bytes()[8 - width..].to_vec(),
        };
        // An entry is a tag, a type, a count of one word, and a value of one word.
        let (word, count_bytes) = if is_big_tiff { (8, 8) } else { (4, 2) };
        let (mut count, mut entry) = (vec![0; count_bytes], vec![0; 4 + 2 * word]);
        file.seek(SeekFrom::Start(offset))?;
        file.read_exact(&mut count)?;
        let mut patches = vec![(word as u64, bytes(offset, word))];
        for index in 0..number(&count) {
            file.read_exact(&mut entry)?;
            if let Some(&(_, value)) = values.iter().find(|(tag, _)| number(&entry[..2]) == u64::from(tag.to_u16())) {
                let fields = [bytes(Type::LONG.to_u16().into(), 2), bytes(1, word), bytes(value.into(), 4)];
                patches.push((offset + count_bytes as u64 + index * entry.len() as u64 + 2, fields.concat()));
            }
        }
        file.rewind()?;
        Ok(Self { file, position: 0, patches, reverses_bits: false })
    }
}

impl<R: Read> Read for View<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(out)?;
        let filled = self.position..self.position + count as u64;
        for (offset, byte) in self.patches.iter().flat_map(|(start, bytes)| (*start..).zip(bytes)) {
            if filled.contains(&offset) {
                out[(offset - filled.start) as usize] = *byte;
            }
        }
        if self.reverses_bits {
            out[..count].iter_mut().for_each(|byte| *byte = byte.reverse_bits());
        }
        self.position = filled.end;
        Ok(count)
    }
}

impl<R: Seek> Seek for View<R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = self.file.seek(to)?;
        Ok(self.position)
    }
}
