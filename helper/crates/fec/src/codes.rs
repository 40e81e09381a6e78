//! The list of codes. A new one is a module that implements [`Scheme`], and a line at the end.

use std::any::Any;
use std::fmt;
use std::str::FromStr;

use maelstrom_wire::{MessageError, Repair};

use crate::scheme::{CodeError, Encode, EncoderConfig, Outline, Scheme, Solve};

macro_rules! codes {
    ($($name:ident($scheme:ty),)*) => {
        /// How a channel is protected.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Code {
            Off,
            $($name($scheme),)*
        }

        impl Code {
            /// At most so many members pass between one and the last repair that covers it.
            pub fn reach(&self) -> u32 {
                match self {
                    Self::Off => 0,
                    $(Self::$name(code) => code.reach(),)*
                }
            }

            pub(crate) fn parameters(&self) -> &dyn Any {
                match self {
                    Self::Off => &(),
                    $(Self::$name(code) => code,)*
                }
            }

            pub(crate) fn encoder(self, config: EncoderConfig) -> Option<Box<dyn Encode>> {
                match self {
                    Self::Off => None,
                    $(Self::$name(code) => Some(code.encoder(config)),)*
                }
            }
        }

        impl FromStr for Code {
            type Err = CodeError;

            fn from_str(text: &str) -> Result<Self, CodeError> {
                let lower = text.to_ascii_lowercase();
                let words: Vec<_> = lower.split(':').map(str::trim).collect();
                $(if let Some(code) = <$scheme>::parse(&words) {
                    return code.map(Self::$name);
                })*
                (words == ["off"]).then_some(Self::Off).ok_or_else(|| {
                    let spellings = [$(<$scheme>::SPELLING),*].join(", ");
                    CodeError(format!("{text:?} is not a code: write {spellings} or off"))
                })
            }
        }

        impl fmt::Display for Code {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    Self::Off => f.write_str("off"),
                    $(Self::$name(code) => code.fmt(f),)*
                }
            }
        }

        /// Each code's message types, and its solver.
        pub(crate) fn solvers() -> Vec<(&'static [u8], Box<dyn Solve>)> {
            vec![$((<$scheme>::TYPES, <$scheme>::solver())),*]
        }

        pub fn outline(repair: &Repair) -> Result<Outline, MessageError> {
            $(if <$scheme>::TYPES.contains(&repair.kind()) {
                return <$scheme>::outline(repair).ok_or(MessageError::Malformed);
            })*
            Err(MessageError::UnknownType)
        }
    };
}

codes! {
    Xor(crate::xor::Interleaving),
    Block(crate::block::Block),
    Slide(crate::slide::parameters::Slide),
    Count(crate::count::Count),
}

#[test]
fn no_two_messages_have_the_same_type() {
    let kinds = maelstrom_wire::Kind::ALL.map(|kind| kind as u8);
    let mut types: Vec<_> =
        solvers().iter().flat_map(|(types, _)| types.to_vec()).chain(kinds).collect();
    types.sort();
    assert!(types.is_sorted_by(|one, next| one < next), "{types:?}");
}
