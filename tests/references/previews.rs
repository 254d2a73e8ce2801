//! Values are shown on request, as the source would write them.

#![expect(dead_code, reason = "only the previews read the fields")]

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use heaplens::Capture;
use heaplens_tests::isolated;

use crate::support::{Mark, capture};

enum Role {
    Guest,
    Admin,
}

struct User {
    id: i16,
    name: String,
    role: Role,
    score: Option<f32>,
}

struct Values {
    user: Arc<User>,
    text: String,
    long: Vec<u32>,
    ring: VecDeque<char>,
    map: HashMap<u8, bool>,
}

#[test]
fn only_on_request() {
    static VALUES: Mutex<Option<Values>> = Mutex::new(None);
    isolated(|| {
        let mut values = VALUES.lock().unwrap();
        let name = "ada".to_owned();
        let values = values.insert(Values {
            user: Arc::new(User {
                id: -7,
                name,
                role: Role::Admin,
                score: Some(0.5),
            }),
            text: "two\nlines".to_owned(),
            long: (0..1000).collect(),
            ring: VecDeque::with_capacity(4),
            map: HashMap::from([(1, true)]),
        });
        values.ring.push_back('b');
        values.ring.push_front('a');

        let heap = Capture::new()
            .references(true)
            .contents(true)
            .take()
            .unwrap();
        let preview = |mark: Mark| mark.find(&heap).preview().unwrap().to_owned();
        assert_eq!(
            preview(Mark::of(&*values.user)),
            r#"User { id: -7, name: "ada", role: Admin, score: Some(0.5) }"#
        );
        assert_eq!(preview(Mark::of(&*values.text)), r#""two\nlines""#);
        assert_eq!(preview(Mark::of(&values.ring[0])), "['a', 'b']");
        assert_eq!(preview(Mark::of(&values.map[&1])), "[(1, true)]");
        let long = preview(Mark::of(&*values.long));
        assert!(long.starts_with("[0, 1, 2, ") && long.ends_with(", ..]") && long.len() < 100);
        assert!(capture().instances().all(|block| block.preview().is_none()));
    });
}
