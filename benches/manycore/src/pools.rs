//! millpond and its peers, behind one type.

use std::thread;

use millpond::{Backend, Builder};
use rayon::prelude::*;

type Job = Box<dyn FnOnce() + Send>;

pub struct Settings {
    pub workers: usize,
    /// Only millpond and the channel have a capacity.
    pub capacity: Option<usize>,
    /// Only millpond has a minimum. The other pools keep all their workers.
    pub min_workers: Option<usize>,
}

pub enum Pool {
    Millpond(millpond::ThreadPool),
    Threadpool(threadpool::ThreadPool),
    Rayon(rayon::ThreadPool),
    Channel(crossbeam_channel::Sender<Job>),
    Tokio(tokio::runtime::Runtime),
    Chili(chili::ThreadPool),
}

impl Pool {
    pub fn new(name: &str, settings: &Settings) -> Self {
        let workers = settings.workers;
        match name {
            "millpond" => Self::millpond(Backend::LockFree, settings),
            "mutex" => Self::millpond(Backend::Mutex, settings),
            "threadpool" => Self::Threadpool(threadpool::ThreadPool::new(workers)),
            "rayon" => {
                let builder = rayon::ThreadPoolBuilder::new().num_threads(workers);
                Self::Rayon(builder.build().unwrap())
            }
            "tokio" => {
                let mut builder = tokio::runtime::Builder::new_multi_thread();
                Self::Tokio(builder.worker_threads(workers).build().unwrap())
            }
            "chili" => Self::Chili(chili::ThreadPool::with_config(chili::Config {
                thread_count: workers.try_into().ok(),
                ..Default::default()
            })),
            "channel" => Self::channel(settings),
            _ => panic!("there is no pool called {name}"),
        }
    }

    fn millpond(backend: Backend, settings: &Settings) -> Self {
        let builder = Builder::new().backend(backend);
        let builder = builder.num_threads(settings.workers.max(1));
        let builder = settings
            .capacity
            .into_iter()
            .fold(builder, Builder::queue_capacity);
        let builder = settings
            .min_workers
            .into_iter()
            .fold(builder, Builder::min_threads);
        let pool = builder.build();
        if settings.workers == 0 {
            // Forks and loops still run, on their caller alone.
            pool.shutdown();
        }
        Self::Millpond(pool)
    }

    fn channel(settings: &Settings) -> Self {
        let (sender, receiver) = match settings.capacity {
            Some(capacity) => crossbeam_channel::bounded::<Job>(capacity),
            None => crossbeam_channel::unbounded(),
        };
        for receiver in vec![receiver; settings.workers] {
            thread::spawn(move || receiver.into_iter().for_each(|job| job()));
        }
        Self::Channel(sender)
    }

    pub fn execute(&self, job: impl FnOnce() + Send + 'static) {
        match self {
            Self::Millpond(pool) => pool.execute(job),
            Self::Threadpool(pool) => pool.execute(job),
            Self::Rayon(pool) => pool.spawn(job),
            Self::Channel(sender) => sender.send(Box::new(job)).unwrap(),
            Self::Tokio(runtime) => _ = runtime.spawn(async { job() }),
            Self::Chili(_) => panic!("chili runs only forks"),
        }
    }

    pub fn join(&self) {
        match self {
            Self::Millpond(pool) => pool.join(),
            Self::Threadpool(pool) => pool.join(),
            _ => panic!("this pool cannot be joined"),
        }
    }

    pub fn spawn(&self, future: impl Future<Output = ()> + Send + 'static) {
        match self {
            Self::Millpond(pool) => _ = pool.spawn_future(future),
            Self::Tokio(runtime) => _ = runtime.spawn(future),
            _ => panic!("this pool runs no futures"),
        }
    }

    pub fn for_each(&self, items: u32, body: impl Fn(u32) + Send + Sync) {
        match self {
            Self::Millpond(pool) => pool.for_each(0..items, body),
            Self::Rayon(pool) => pool.install(|| (0..items).into_par_iter().for_each(body)),
            _ => panic!("this pool runs no loops"),
        }
    }
}
