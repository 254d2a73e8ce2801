//! Which field declares the type of a value, since that is where a program would change it.

use std::sync::Arc;

use heaplens_analysis::model::waste::WasteSearch;

use crate::debuginfo::typing::program::Type;
use crate::debuginfo::typing::trace::walk_plans::{Member, Plans, field_label, is_hidden};
use crate::debuginfo::typing::type_name::short;

/// A field that a member lies in.
pub(in super::super) struct Enclosing {
    owner: Arc<Type>,
    field: &'static str,
    /// Index into `Plans::enclosing`.
    outer: Option<u32>,
}

impl Enclosing {
    /// Whether it is private to the standard library or to a container, as a `BufWriter`'s buffer is.
    pub fn is_fixed(&self) -> bool {
        is_hidden(&self.owner)
    }

    /// `User.avatar`, or only the name of a future's variable.
    pub fn name(&self) -> String {
        let (owner, label) = (self.owner.path(), field_label(self.field));
        if owner.contains('{') {
            label[1..].to_owned()
        } else {
            short(owner) + &label
        }
    }
}

impl Plans<'_, '_> {
    /// What encloses the value of `field`, in `member` of the type `owner`.
    pub fn enclose(
        &mut self,
        member: &Member,
        owner: &Arc<Type>,
        field: &'static str,
    ) -> Option<u32> {
        if self.waste == WasteSearch::None || member.hides_fields {
            return member.enclosing;
        }
        self.enclosing.push(Enclosing {
            owner: Arc::clone(owner),
            field,
            outer: member.enclosing,
        });
        Some(self.enclosing.len() as u32 - 1)
    }

    /// The innermost field whose owner was not given `of` as a generic argument, as a `Mutex` is.
    pub fn declaration(&self, member: &Member, of: &Type) -> Option<&Enclosing> {
        let at = |index: Option<u32>| Some(&self.enclosing[index? as usize]);
        let mut outwards = std::iter::successors(at(member.enclosing), |field| at(field.outer));
        outwards.find(|field| !field.owner.name.contains(&of.name))
    }
}
