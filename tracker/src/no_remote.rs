//! Takes the place of `remote` when that feature is off.

pub(crate) mod endpoint {
    use crate::Error;
    use crate::monitor::say;

    #[derive(Clone, Debug, Default)]
    pub(crate) struct Settings {
        /// Always `None`.
        pub address: Option<String>,
    }

    impl Settings {
        pub fn apply(&mut self, name: &str, _: &str) -> bool {
            if name == "HEAPLENS_LISTEN" {
                say("HEAPLENS_LISTEN is ignored: heaplens was built without its feature `remote`");
            }
            false
        }
    }

    pub(crate) enum Endpoint {}

    impl Endpoint {
        pub fn start(_: &Settings, _: bool) -> Result<Option<Self>, Error> {
            Ok(None)
        }
    }
}
