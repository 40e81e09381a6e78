//! The list of ways to attach. A new one is a module that implements [`Attachment`], and a line here.

use crate::port::Attachment;

macro_rules! attachments {
    ($($mode:ident($settings:ty),)*) => {
        #[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
        #[serde(tag = "mode", rename_all = "lowercase")]
        pub enum Attach {
            $($mode($settings),)*
        }

        impl std::ops::Deref for Attach {
            type Target = dyn Attachment;

            fn deref(&self) -> &Self::Target {
                match self {
                    $(Self::$mode(settings) => settings,)*
                }
            }
        }
    };
}

attachments! {
    Tap(crate::tap::Settings),
    Machine(crate::machine::Settings),
    Switch(crate::switch::Settings),
}
