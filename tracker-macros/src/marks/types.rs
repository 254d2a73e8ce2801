//! What can be told of a type from how it is written.

use syn::{GenericArgument, PathArguments, PathSegment, Type};

/// Without the invisible groups that `macro_rules!` puts around its fragments.
pub fn ungrouped(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => ungrouped(&group.elem),
        _ => ty,
    }
}

/// The last segment of the type's path, if that is one of `names`.
pub fn named<'a>(ty: &'a Type, names: &[&str]) -> Option<&'a PathSegment> {
    let Type::Path(ty) = ungrouped(ty) else {
        return None;
    };
    let last = ty.path.segments.last()?;
    names.iter().any(|name| last.ident == name).then_some(last)
}

/// The `T` of `Name<T, ..>` or of `Name<Output = T>`.
pub fn first_argument(segment: &PathSegment) -> Option<&Type> {
    let PathArguments::AngleBracketed(arguments) = &segment.arguments else {
        return None;
    };
    match arguments.args.first()? {
        GenericArgument::Type(ty) => Some(ty),
        GenericArgument::AssocType(associated) => Some(&associated.ty),
        _ => None,
    }
}

/// Such a reference could stand for the collection's buffer, or for the collection itself.
pub fn refers_to_owner(ty: &Type) -> bool {
    let Type::Reference(reference) = ungrouped(ty) else {
        return false;
    };
    named(&reference.elem, &["Vec", "String", "Box"]).is_some() || refers_to_owner(&reference.elem)
}

/// What `ty` points to, if it is a pointer that does not know its length, or an `Option` or a
/// `Result` of one.
pub fn thin_pointee(ty: &Type) -> Option<&Type> {
    if let Some(wrapper) = named(ty, &["Option", "Result"]) {
        return thin_pointee(first_argument(wrapper)?);
    }
    let pointee = ungrouped(match ungrouped(ty) {
        Type::Ptr(pointer) => &pointer.elem,
        _ => first_argument(named(ty, &["NonNull"])?)?,
    });
    (!matches!(pointee, Type::Slice(_))).then_some(pointee)
}

/// Whether a pointer to it stands for bytes of any type.
pub fn is_untyped(pointee: &Type) -> bool {
    is_unit(pointee) || named(pointee, &["u8", "c_void", "c_char"]).is_some()
}

pub fn is_unit(ty: &Type) -> bool {
    matches!(ungrouped(ty), Type::Tuple(tuple) if tuple.elems.is_empty())
}
