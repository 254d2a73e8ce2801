//! One value of each of many kinds, with the name that its block should have.

use std::any::Any;
use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::*;
use std::ffi::{CString, OsString};
use std::fmt::Debug;
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::{Arc, Mutex, OnceLock, RwLock};

use crate::support::Mark;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Order(u64, u32);
#[derive(Clone, Debug, Default)]
pub struct Invoice(#[expect(dead_code)] u64, #[expect(dead_code)] u32);
#[derive(Debug, Default)]
pub struct Config(#[expect(dead_code)] [u64; 5]);
/// These two have the same size and no destructor, so their vtables for `Send` are the same.
pub struct Metres(#[expect(dead_code)] u64);
pub struct Seconds(#[expect(dead_code)] u64);
#[repr(align(128))]
pub struct Aligned(#[expect(dead_code)] u8);

pub enum Shape {
    #[expect(dead_code)]
    Point,
    Polygon(Vec<(f32, f32)>),
}

async fn wait(buffer: [u8; 40]) {
    std::future::pending::<()>().await;
    black_box(buffer);
}

fn order() -> Order {
    black_box(Order(1, 2))
}

fn filled<C: Default, T>(items: impl IntoIterator<Item = T>, add: impl Fn(&mut C, T)) -> C {
    let mut collection = C::default();
    items
        .into_iter()
        .for_each(|item| add(&mut collection, item));
    collection
}

macro_rules! zoo {
    ($($field:ident: $type:ty = $value:expr, |$binding:ident| $inside:expr => $name:expr;)*) => {
        pub struct Zoo { $($field: $type),* }

        impl Zoo {
            #[inline(never)]
            pub fn new() -> Self {
                Self { $($field: black_box($value)),* }
            }

            /// Each field's name, an address in its block, and that block's type.
            pub fn expected(&self) -> Vec<(&'static str, Mark, &'static str)> {
                vec![$({
                    let $binding = &self.$field;
                    (stringify!($field), Mark::of($inside), $name)
                }),*]
            }
        }
    };
}

zoo! {
    boxed: Box<Order> = Box::new(order()), |field| &**field => "Box<Order>";
    boxed_same_size: Box<Invoice> = Box::new(Invoice(1, 2)), |field| &**field => "Box<Invoice>";
    boxed_number: Box<u32> = Box::new(7), |field| &**field => "Box<u32>";
    boxed_tuple: Box<(u8, Order)> = Box::new((1, order())), |field| &**field => "Box<(u8, Order)>";
    boxed_array: Box<[u16; 9]> = Box::new([1; 9]), |field| &**field => "Box<[u16; 9]>";
    boxed_default: Box<Config> = Box::default(), |field| &**field => "Box<Config>";
    boxed_clone: Box<Order> = black_box(Box::new(order())).clone(), |field| &**field => "Box<Order>";
    boxed_aligned: Box<Aligned> = Box::new(Aligned(1)), |field| &**field => "Box<Aligned>";
    boxed_slice: Box<[i32]> = (0..5).collect(), |field| &**field => "Box<[i32]>";
    boxed_str: Box<str> = "boxed".into(), |field| &**field => "Box<str>";
    boxed_path: Box<Path> = Path::new("a/b").into(), |field| &**field => "Box<Path>";
    dyn_debug: Box<dyn Debug> = Box::new(Config::default()), |field| &**field => "Box<Config>";
    dyn_any: Box<dyn Any> = Box::new(order()), |field| &**field => "Box<Order>";
    dyn_metres: Box<dyn Send> = Box::new(Metres(1)), |field| &**field => "Box<Metres>";
    dyn_seconds: Box<dyn Send> = Box::new(Seconds(1)), |field| &**field => "Box<Seconds>";
    future: Pin<Box<dyn Future<Output = ()>>> = Box::pin(wait([1; 40])), |field| &**field
        => "Box<references::zoo::wait::{async fn}>";
    closure: Box<dyn Fn() -> u64> = counter(), |field| &**field
        => "Box<references::zoo::counter::{closure}>";
    pushed: Vec<Order> = filled(vec![order(); 9], Vec::push), |field| &**field => "Vec<Order>";
    pushed_same_size: Vec<Invoice> = filled(vec![Invoice(1, 2); 9], Vec::push), |field| &**field
        => "Vec<Invoice>";
    listed: Vec<u16> = vec![1, 2, 3], |field| &**field => "Vec<u16>";
    zeroed: Vec<u8> = vec![0; 100], |field| &**field => "Vec<u8>";
    reserved: Vec<f64> = Vec::with_capacity(10), |field| &**field => "Vec<f64>";
    collected: Vec<String> = (0..3).map(|n| n.to_string()).collect(), |field| &**field => "Vec<String>";
    in_place: Vec<i64> = black_box(vec![1u64; 8]).into_iter().map(|n| n as i64).collect(),
        |field| &**field => "Vec<i64>";
    nested: Vec<Vec<u32>> = vec![vec![1; 4]; 2], |field| &*field[1] => "Vec<u32>";
    in_enum: Shape = Shape::Polygon(vec![(0.0, 0.0); 3]),
        |field| match field { Shape::Polygon(points) => &**points, Shape::Point => &[] }
        => "Vec<(f32, f32)>";
    string: String = String::from("text"), |field| &**field => "String";
    formatted: String = format!("{:?}", order()), |field| &**field => "String";
    grown: String = filled("many letters".chars(), String::push), |field| &**field => "String";
    from_bytes: String = String::from_utf8(vec![b'a'; 9]).unwrap(), |field| &**field => "String";
    into_bytes: Vec<u8> = String::from("text").into_bytes(), |field| &**field => "Vec<u8>";
    cow: Cow<'static, str> = Cow::Owned("text".to_owned()), |field| &**field => "String";
    path: PathBuf = Path::new("a").join("b"), |field| &**field => "PathBuf";
    os_string: OsString = "text".into(), |field| &**field => "OsString";
    c_string: CString = CString::new("text").unwrap(), |field| field.as_ptr() => "CString";
    deque: VecDeque<Order> = filled(vec![order(); 5], VecDeque::push_front), |field| &field[0]
        => "VecDeque<Order>";
    heap: BinaryHeap<i16> = filled(0..5, BinaryHeap::push), |field| field.peek().unwrap()
        => "BinaryHeap<i16>";
    list: LinkedList<Order> = filled([order()], LinkedList::push_back), |field| field.front().unwrap()
        => "LinkedList<Order> node";
    map: HashMap<u64, Order> = filled(0..20, |map: &mut HashMap<_, _>, n| _ = map.insert(n, order())),
        |field| &field[&0] => "HashMap<u64, Order>";
    set: HashSet<Order> = HashSet::from([order()]), |field| field.iter().next().unwrap()
        => "HashSet<Order>";
    in_map: HashMap<String, Box<Config>> = HashMap::from([("key".into(), Box::default())]),
        |field| &*field["key"] => "Box<Config>";
    tree: BTreeMap<u32, Order> = (0..200).map(|n| (n, order())).collect(), |field| &field[&0]
        => "BTreeMap<u32, Order> node";
    tree_set: BTreeSet<u8> = filled(0..3, |set: &mut BTreeSet<_>, n| _ = set.insert(n)),
        |field| field.first().unwrap() => "BTreeSet<u8> node";
    in_tree: BTreeMap<u32, Vec<i8>> = (0..200).map(|n| (n, vec![1; 3])).collect(), |field| &*field[&150]
        => "Vec<i8>";
    rc: Rc<RefCell<Order>> = Rc::new(RefCell::new(order())), |field| &**field => "Rc<RefCell<Order>>";
    rc_slice: Rc<[Order]> = vec![order(); 3].into(), |field| &**field => "Rc<[Order]>";
    rc_dyn: Rc<dyn Debug> = Rc::new(Config::default()), |field| &**field => "Rc<Config>";
    arc: Arc<Config> = Arc::default(), |field| &**field => "Arc<Config>";
    arc_aligned: Arc<Aligned> = Arc::new(Aligned(1)), |field| &**field => "Arc<Aligned>";
    arc_str: Arc<str> = "shared".into(), |field| &**field => "Arc<str>";
    arc_mutex: Arc<Mutex<Vec<u8>>> = Arc::new(Mutex::default()), |field| &**field => "Arc<Mutex<Vec<u8>>>";
    in_lock: RwLock<Vec<char>> = RwLock::new(vec!['a'; 3]), |field| field.read().unwrap().as_ptr()
        => "Vec<char>";
    in_once: OnceLock<Box<[u8]>> = OnceLock::from(vec![1; 5].into_boxed_slice()),
        |field| &**field.get().unwrap() => "Box<[u8]>";
}

fn counter() -> Box<dyn Fn() -> u64> {
    let counts = black_box([1; 3]);
    Box::new(move || counts.iter().sum())
}
