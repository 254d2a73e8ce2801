//! A crate that has never heard of heaplens.

#![forbid(unsafe_code)]
#![deny(warnings, unused_crate_dependencies)]

use std::sync::OnceLock;

/// ```
/// assert_eq!(untouched::cached().len(), 10);
/// ```
///
/// ```
/// untouched::lose();
/// ```
///
/// ```compile_fail
/// #![feature(never_type)]
/// ```
///
/// ```should_panic
/// panic!();
/// ```
pub fn lose() {
    std::mem::forget(std::hint::black_box(vec![1u8; 100]));
}

pub fn cached() -> &'static str {
    static CACHE: OnceLock<String> = OnceLock::new();
    CACHE.get_or_init(|| "x".repeat(10))
}

#[cfg(test)]
mod tests {
    use super::*;

    macro_rules! generate {
        ($($name:ident: $body:expr,)*) => {$(
            #[test]
            fn $name() {
                $body;
            }
        )*};
    }

    generate! {
        bad_generated: lose(),
        good_generated: println!("{}", cached()),
    }

    #[tokio::test]
    async fn bad_async() {
        tokio::spawn(async { lose() }).await.unwrap();
    }

    #[tokio::test]
    async fn good_async() {
        tokio::spawn(std::future::pending::<()>());
    }

    #[test]
    #[should_panic(expected = "stop 1")]
    fn good_panic() {
        panic!("stop {}", std::hint::black_box(1));
    }

    #[test]
    #[should_panic]
    fn bad_panic() {
        lose();
        panic!();
    }

    #[test]
    fn otherwise() -> Result<(), String> {
        lose();
        Err("its own failure comes first".to_owned())
    }

    #[test]
    #[ignore]
    fn ignored() {
        lose();
    }
}
