//! Android has one wake lock for all of Termux. Each termigo that needs it holds a shared lock on a file, and the last
//! one lets go.

use std::rc::Rc;

use super::{DEADLINE, Services};
use crate::platform::{self, files};

pub fn has_wake_lock() -> bool {
    platform::termux_prefix().is_some() && platform::find_program("termux-wake-lock").is_some()
}

impl Services {
    pub fn is_keeping_awake(&self) -> bool {
        self.awake.borrow().is_some()
    }

    pub fn keep_awake(self: &Rc<Self>) {
        if !self.is_keeping_awake() && has_wake_lock() {
            self.awake.replace(files::lock_shared(&self.home.join("wake.lock")).ok());
            if self.is_keeping_awake() {
                self.run_errand(async |services| _ = services.run(&["termux-wake-lock"], "", DEADLINE).await);
            }
        }
    }

    pub fn allow_sleep(self: &Rc<Self>) {
        if self.awake.take().is_some_and(|file| files::try_lock(&file)) {
            self.run_errand(async |services| _ = services.run(&["termux-wake-unlock"], "", DEADLINE).await);
        }
    }
}
