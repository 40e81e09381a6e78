//! What every code's decoding shares: which members came, which are lost, and when to inject.
//!
//! An original goes into the `window`. A repair's recipe is compared with the window and the
//! `history` (`assess`), which puts absent members on the `missing` list. The repair is `pending`
//! until its code can solve for one, and the end of the wait for the original decides the `outcome`.

pub(crate) mod assess;
pub(crate) mod chains;
pub(crate) mod counters;
mod glance;
pub(crate) mod history;
pub(crate) mod index;
pub(crate) mod member;
pub(crate) mod missing;
pub(crate) mod order;
pub(crate) mod outcome;
pub(crate) mod peer;
pub(crate) mod pending;
pub(crate) mod ring;
pub(crate) mod state;
pub(crate) mod window;
