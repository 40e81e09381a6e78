//! ISA-L's Reed-Solomon and CRC, from the system's library if it has one.
#![allow(unsafe_code)]

use libloading::Library;
use std::ffi::c_int;

type Encode =
    unsafe extern "C" fn(c_int, c_int, c_int, *const u8, *const *const u8, *const *mut u8);
type Crc = unsafe extern "C" fn(u32, *const u8, u64) -> u32;
type Matrix = unsafe extern "C" fn(*mut u8, c_int, c_int);
type Tables = unsafe extern "C" fn(c_int, c_int, *const u8, *mut u8);

pub struct Isal {
    encode: Encode,
    crc: Crc,
    tables: Vec<u8>,
    n: usize,
    len: usize,
    stride: usize,
    m: usize,
    rows: Vec<u8>,
    _library: Library,
}

impl Isal {
    /// For generations of `n` packets of `len` bytes.
    pub fn load(n: usize, m: usize, len: usize) -> Option<Self> {
        let (mut matrix, mut tables) = (vec![0; (n + m) * n], vec![0; 32 * n * m]);
        let stride = len.next_multiple_of(64);
        // SAFETY: the types are those of ISA-L's headers, and the buffers as large as they ask.
        unsafe {
            let library = Library::new("libisal.so.2").ok()?;
            let cauchy = library.get::<Matrix>(b"gf_gen_cauchy1_matrix").ok()?;
            cauchy(matrix.as_mut_ptr(), (n + m) as c_int, n as c_int);
            let expand = library.get::<Tables>(b"ec_init_tables").ok()?;
            expand(n as c_int, m as c_int, matrix[n * n..].as_ptr(), tables.as_mut_ptr());
            Some(Self {
                encode: *library.get(b"ec_encode_data").ok()?,
                crc: *library.get(b"crc32_gzip_refl").ok()?,
                tables,
                n,
                len,
                stride,
                m,
                rows: vec![0; m * stride + 64],
                _library: library,
            })
        }
    }

    /// Encodes each whole generation, and keeps the last one's rows.
    pub fn encode(&mut self, packets: &[&[u8]]) {
        let first = self.first_row();
        let rows: [*mut u8; 64] = std::array::from_fn(|row| {
            self.rows.as_mut_ptr().wrapping_add(first + row * self.stride)
        });
        let mut sources = [std::ptr::null(); 255];
        for generation in packets.chunks_exact(self.n) {
            for (source, packet) in sources.iter_mut().zip(generation) {
                *source = packet[..self.len].as_ptr();
            }
            let [len, n, m] = [self.len, self.n, self.m].map(|value| value as c_int);
            // SAFETY: there are `n` sources and `m` rows, each of `len` bytes.
            unsafe {
                (self.encode)(len, n, m, self.tables.as_ptr(), sources.as_ptr(), rows.as_ptr())
            };
        }
    }

    pub fn row(&self, row: usize) -> &[u8] {
        &self.rows[self.first_row() + row * self.stride..][..self.len]
    }

    pub fn crc(&self, packet: &[u8]) -> u32 {
        // SAFETY: it reads the packet's bytes.
        unsafe { (self.crc)(0, packet.as_ptr(), packet.len() as u64) }
    }

    fn first_row(&self) -> usize {
        self.rows.as_ptr().addr().wrapping_neg() % 64
    }
}
