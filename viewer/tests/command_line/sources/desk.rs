//! Usage: `desk table|cycle|cache|job SECONDS`

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::hint::black_box;
use std::rc::Rc;
use std::time::{Duration, Instant};
use std::{env, thread};

#[global_allocator]
static ALLOC: heaplens::Tracker = heaplens::Tracker::system();

#[derive(Default)]
struct Desk {
    tickets: HashMap<u64, u64>,
    inbox: VecDeque<Vec<u8>>,
}

struct Call {
    transferred_to: RefCell<Option<Rc<Call>>>,
}

fn transfer() {
    let call = Rc::new(Call {
        transferred_to: RefCell::new(None),
    });
    call.transferred_to.replace(Some(Rc::clone(&call)));
}

fn main() {
    let words = Vec::from_iter(env::args().skip(1));
    let (start, length) = (Instant::now(), words[1].parse::<u64>().unwrap() * 100);
    let mut desk = Box::new(Desk::default());
    if words[0] == "cycle" {
        desk.inbox.extend((0..length).map(|_| vec![1; 4096]));
    }
    if words[0] == "cache" {
        desk.tickets.reserve(100_000);
    }
    for tick in 0..length {
        match &*words[0] {
            "table" => (0..50).for_each(|it| _ = desk.tickets.insert(tick * 50 + it, tick)),
            // The heap shrinks all the while.
            "cycle" => {
                desk.inbox.pop_front();
                transfer();
            }
            "cache" => {
                desk.inbox.push_front(vec![1; 4096]);
                desk.inbox.truncate(length as usize / 4);
            }
            _ => desk.inbox.push_back(vec![1; 4096]),
        }
        black_box(&mut desk);
        let next = start + Duration::from_millis(10 * (tick + 1));
        match &*words[0] {
            "job" => while Instant::now() < next {},
            _ => thread::sleep(next.saturating_duration_since(Instant::now())),
        }
    }
}
