//! Generates the page's `schema.ts` from the report's types, and tests that the committed file is
//! up to date.

use std::collections::BTreeMap;
use std::{env, fs};

use heaplens_analysis::model::graph::EdgeKind;
use ts_rs::{Config, TS, TypeVisitor};

use super::ReportData;
use super::blocks::BlockState;
use super::holders::Role;

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/page/src/data/schema.ts");
const REGENERATE: &str = "UPDATE_SCHEMA=1 cargo test -p cargo-heaplens --lib report::schema";

/// An enum that tables hold as a number, as a TypeScript object of those numbers.
macro_rules! numbers {
    ($name:ident: $($variant:ident),+) => {{
        // Fails to compile if a variant is missing.
        let _ = |value| match value { $($name::$variant => ()),+ };
        let entries = [$(format!("{}: {}", stringify!($variant), $name::$variant as u32)),+];
        format!("export const {} = {{ {} }};\n", stringify!($name), entries.join(", "))
    }};
}

/// The declaration of each type that was visited, by name.
struct Declarations(BTreeMap<String, String>);

impl TypeVisitor for Declarations {
    fn visit<T: TS + 'static + ?Sized>(&mut self) {
        let config = Config::new().with_large_int("number");
        // Only the types that derive `TS` have a path.
        if T::output_path().is_some() && !self.0.contains_key(&T::ident(&config)) {
            // Without the comments, which are in the Rust. A map need not have every key.
            let declaration = T::decl(&config).replace("]: ", "]?: ");
            let code = declaration
                .lines()
                .filter(|line| !line.trim().starts_with(['/', '*']));
            let text = format!("export {}\n", code.collect::<String>());
            self.0.insert(T::ident(&config), text);
            T::visit_dependencies(self);
        }
    }
}

#[test]
fn the_committed_schema_is_up_to_date() {
    let mut declarations = Declarations(BTreeMap::new());
    declarations.visit::<ReportData>();
    let mut schema = format!("// Generated from viewer/src/report by `{REGENERATE}`.\n\n");
    schema.extend(declarations.0.into_values());
    schema.extend([
        numbers!(EdgeKind: Owning, Raw, Maybe, Weak),
        numbers!(BlockState: Unknown, Held, ByStackWord, LostDirectly, LostIndirectly),
        numbers!(Role: Top, Root, Block, GuessedBlock, Unreachable, Shared, Rest),
    ]);
    if env::var_os("UPDATE_SCHEMA").is_some() {
        fs::write(PATH, &schema).unwrap();
    }
    // Git may have changed the line endings.
    let committed = fs::read_to_string(PATH).unwrap().replace("\r\n", "\n");
    assert!(
        committed == schema,
        "{PATH} is out of date: run `{REGENERATE}`"
    );
}
