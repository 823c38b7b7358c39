//! A pool's lanes and its parking, for the models that leave out the rest of it.

use std::sync::Arc;

use crate::base::config::{Backend, Config};
use crate::base::priority::Priority;
use crate::lane::parking::Parking;
use crate::lane::{Consumer, Lanes};
use crate::store::job::Job;
use crate::thread::membership::PoolId;

pub fn new_parking() -> Parking {
    Parking::new(Arc::default())
}

pub struct Engine {
    pub lanes: Lanes,
    config: Config,
    id: PoolId,
}

impl Engine {
    pub fn new(backend: Backend) -> Self {
        let config = Config {
            backend,
            ..Config::default()
        };
        let id = PoolId::new();
        let lanes = Lanes::new(id, &config, Arc::default());
        Self { lanes, config, id }
    }

    pub fn enable_priorities(&self) {
        self.lanes.enable_priorities(self.id, &self.config);
    }

    pub fn push(&self, priority: Priority) {
        let (lane, job) = (self.lanes.get(priority), &mut Some(Job::new(|| {})));
        self.lanes.push(lane, job, || false).unwrap();
    }

    pub fn consumer(&self, record: usize) -> Consumer<'_> {
        Consumer::new(&self.lanes, record)
    }
}
