//! A path names the variable, the containers and the fields.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::hint::black_box;
use std::pin::Pin;
use std::sync::{Arc, LazyLock, Mutex, mpsc};
use std::task::{Context, Waker};

use heaplens_tests::isolated;

use crate::support::{Mark, apart, capture};

#[derive(Clone)]
struct Event(#[expect(dead_code)] u64);

struct Session {
    history: Vec<Event>,
}

fn session() -> (Session, Mark) {
    let session = Session {
        history: black_box(vec![Event(1); 4]),
    };
    let mark = Mark::of(&*session.history);
    (session, mark)
}

#[test]
fn through_a_map_in_a_static() {
    static CACHE: LazyLock<Mutex<HashMap<u64, Session>>> = LazyLock::new(Mutex::default);
    isolated(|| {
        let (session, mark) = session();
        CACHE.lock().unwrap().insert(1, session);
        assert_eq!(
            mark.path(&capture()),
            "static references::paths::through_a_map_in_a_static::CACHE \
             -> HashMap<u64, Session>[].history -> Vec<Event>"
        );
    });
}

#[test]
fn through_a_variant_in_a_thread_local() {
    #[derive(Default)]
    enum State {
        #[default]
        Closed,
        Open {
            sessions: BTreeMap<u8, Session>,
        },
    }
    thread_local!(static STATE: RefCell<State> = RefCell::default());
    isolated(|| {
        let (session, mark) = session();
        STATE.set(State::Open {
            sessions: BTreeMap::from([(1, session)]),
        });
        let path = mark.path(&capture());
        let expected =
            "-> State.Open.sessions -> BTreeMap<u8, Session> node[].history -> Vec<Event>";
        assert!(
            path.starts_with("thread-local references::paths::"),
            "{path}"
        );
        assert!(
            path.contains("::STATE of thread ") && path.ends_with(expected),
            "{path}"
        );
        STATE.with_borrow(|state| {
            assert!(matches!(state, State::Open { sessions } if sessions.len() == 1))
        });
    });
}

#[test]
fn from_a_local_of_another_thread() {
    struct Server {
        current: Arc<Session>,
    }
    #[inline(never)]
    fn serve(marks: &mpsc::Sender<Mark>, stop: &mpsc::Receiver<()>) {
        let (session, mark) = apart(session);
        let server = Server {
            current: Arc::new(session),
        };
        black_box(&server);
        marks.send(mark).unwrap();
        _ = stop.recv();
        black_box(&server.current);
    }
    isolated(|| {
        let ((marks, mark), (_running, stop)) = (mpsc::channel(), mpsc::channel());
        std::thread::spawn(move || serve(&marks, &stop));
        assert_eq!(
            mark.recv().unwrap().path(&capture()),
            "local `server` in references::paths::from_a_local_of_another_thread::serve \
             -> Server.current -> Arc<Session>.history -> Vec<Event>"
        );
    });
}

#[test]
fn through_a_variable_of_a_waiting_future() {
    static TASK: Mutex<Option<Pin<Box<dyn Future<Output = ()> + Send>>>> = Mutex::new(None);
    static MARK: Mutex<Option<Mark>> = Mutex::new(None);
    async fn handle() {
        let (user, mark) = session();
        *MARK.lock().unwrap() = Some(mark);
        std::future::pending::<()>().await;
        black_box(user);
    }
    isolated(|| {
        let mut task = Box::pin(handle());
        assert!(
            task.as_mut()
                .poll(&mut Context::from_waker(Waker::noop()))
                .is_pending()
        );
        *TASK.lock().unwrap() = Some(task);
        let path = MARK.lock().unwrap().unwrap().path(&capture());
        assert!(path.contains("::TASK -> Box<"), "{path}");
        // An optimiser may merge vtables, so what is behind a `dyn` is then marked as a guess.
        let guess = if cfg!(debug_assertions) { "" } else { "?" };
        let end = format!("::handle::{{async fn}}>{guess}.user.history -> Vec<Event>{guess}");
        assert!(path.ends_with(&end), "{path}");
    });
}
