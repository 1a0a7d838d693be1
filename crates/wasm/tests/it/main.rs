//! Tests of the engine alone, under a minimal host.

mod bad_modules;
mod capture;
mod host;
mod images;
mod limits;
mod wasi;

use wayfare_engine::meter::Counting;

#[global_allocator]
static ALLOCATOR: Counting<std::alloc::System> = Counting(std::alloc::System);
