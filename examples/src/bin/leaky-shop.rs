//! A shop with a leak, a lost cycle and a cache, which records itself for a report:
//!
//! ```sh
//! cargo run --bin leaky-shop -- shop
//! cargo run --bin cargo-heaplens -- report shop --source --contents
//! ```
//!
//! Arguments after the folder name the phases of its day. It takes a snapshot after each.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::error::Error;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};
use std::{env, thread};

use heaplens::{Capture, Monitor, Scope};

#[global_allocator]
static ALLOC: heaplens::Tracker = heaplens::Tracker::system();

const VISITS_PER_PHASE: u64 = 300;
const THUMBNAILS_KEPT: usize = 48;

static SESSIONS: LazyLock<Mutex<HashMap<u64, Session>>> = LazyLock::new(Mutex::default);
static THUMBNAILS: Mutex<VecDeque<Thumbnail>> = Mutex::new(VecDeque::new());
static JOURNAL: Mutex<Option<Box<JournalEntry>>> = Mutex::new(None);

struct Product {
    name: String,
    cents: u32,
}

struct Catalogue {
    products: BTreeMap<u64, Arc<Product>>,
    index: Vec<u32>,
}

struct Session {
    customer: String,
    history: Vec<Event>,
    basket: Vec<Arc<Product>>,
}

struct Event {
    page: String,
    cents: u32,
}

struct Thumbnail {
    product: u64,
    pixels: Box<[u16]>,
}

#[expect(dead_code, reason = "only an audit would read it")]
struct JournalEntry {
    cents: u32,
    earlier: Option<Box<JournalEntry>>,
}

struct Order {
    invoice: Option<Rc<Invoice>>,
}

struct Invoice {
    order: Rc<RefCell<Order>>,
    text: String,
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = env::args().skip(1);
    let folder = PathBuf::from(arguments.next().unwrap_or_else(|| "shop".to_owned()));
    let mut phases: Vec<_> = arguments.collect();
    if phases.is_empty() {
        phases.extend(["morning", "lunch rush", "evening"].map(String::from));
    }
    Monitor::new()
        .dir(&folder)
        .snapshot_at_exit(false)
        .start()?;

    let catalogue = Catalogue::load();
    let mut drafts: Vec<_> = (0..4000).map(|n| format!("Draft no. {n}")).collect();
    save(&folder, 1, "opening")?;
    for (number, phase) in (1..).zip(&phases) {
        Monitor::phase(phase);
        let visitors = number * VISITS_PER_PHASE..(number + 1) * VISITS_PER_PHASE;
        thread::scope(|threads| {
            let named = |name: &str| thread::Builder::new().name(name.to_owned());
            let serve = || Scope::named(phase).run(|| serve(&catalogue, visitors.clone()));
            named("storefront").spawn_scoped(threads, serve)?;
            named("billing")
                .spawn_scoped(threads, || visitors.clone().step_by(10).for_each(bill))?;
            std::io::Result::Ok(())
        })?;
        if number == 2 {
            drafts.clear();
        }
        save(&folder, number + 1, phase)?;
    }
    println!(
        "The timeline and the snapshots are in {}.",
        folder.display()
    );
    Ok(())
}

fn save(folder: &Path, number: u64, label: &str) -> Result<(), heaplens::Error> {
    let heap = Capture::new().label(label).contents(true).take()?;
    heap.save(folder.join(format!("shop-{number}.heaplens")))
}

impl Catalogue {
    fn load() -> Self {
        let product = |id| Product {
            name: format!("Teapot no. {id}"),
            cents: 500 + id as u32,
        };
        Self {
            products: (0..500).map(|id| (id, Arc::new(product(id)))).collect(),
            index: (0..50_000).map(|word| word % 500).collect(),
        }
    }

    fn search(&self, word: u64) -> (u64, &Arc<Product>) {
        let id = self.index[word as usize % self.index.len()].into();
        (id, &self.products[&id])
    }
}

fn serve(catalogue: &Catalogue, visitors: std::ops::Range<u64>) {
    for visitor in visitors {
        let started = Instant::now();
        let mut session = Session::open(visitor);
        for click in 0..5 + visitor % 12 {
            let (id, product) = catalogue.search(visitor * 31 + click);
            session.view(product);
            show_thumbnail(id);
        }
        SESSIONS.lock().unwrap().insert(visitor, session);
        // The leak: whoever leaves without paying keeps a session.
        if visitor % 3 == 0 {
            check_out(visitor);
        }
        Monitor::time_request(started.elapsed());
        thread::sleep(Duration::from_millis(8));
    }
}

impl Session {
    fn open(visitor: u64) -> Self {
        Self {
            customer: format!("customer-{visitor}"),
            history: Vec::with_capacity(256), // This is what leaks.
            basket: Vec::new(),
        }
    }

    fn view(&mut self, product: &Arc<Product>) {
        let page = format!("/products/{}?for={}", product.name, self.customer);
        let cents = product.cents;
        self.history.push(Event { page, cents });
        self.basket.push(Arc::clone(product));
    }
}

fn check_out(visitor: u64) -> Option<()> {
    let session = SESSIONS.lock().unwrap().remove(&visitor)?;
    let events = session
        .history
        .iter()
        .filter(|event| event.page.starts_with("/products"));
    let cents = events.map(|event| event.cents).sum();
    let mut journal = JOURNAL.lock().unwrap();
    let earlier = journal.take();
    *journal = Some(Box::new(JournalEntry { cents, earlier }));
    Some(())
}

/// No leak: the cache drops its oldest picture when it is full.
fn show_thumbnail(product: u64) -> usize {
    let mut cache = THUMBNAILS.lock().unwrap();
    if let Some(known) = cache.iter().find(|picture| picture.product == product) {
        return known.pixels.len();
    }
    if cache.len() == THUMBNAILS_KEPT {
        cache.pop_front();
    }
    let pixels = vec![0; 64 * 64].into_boxed_slice();
    cache.push_back(Thumbnail { product, pixels });
    0
}

/// The lost cycle: an order and its invoice own each other.
fn bill(visitor: u64) {
    let order = Rc::new(RefCell::new(Order { invoice: None }));
    let invoice = Rc::new(Invoice {
        order: Rc::clone(&order),
        text: format!("Invoice {visitor:>900}"),
    });
    assert!(invoice.text.starts_with("Invoice"));
    invoice.order.borrow_mut().invoice = Some(Rc::clone(&invoice));
    thread::sleep(Duration::from_millis(40));
}
