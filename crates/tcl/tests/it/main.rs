//! Tests of the interpreter through its public interface.

mod compilation;
mod exercise;
mod images;
mod io;
mod large_inputs;
mod large_text;
mod mutations;
mod screen;

#[global_allocator]
static ALLOCATOR: wayfare_engine::meter::Counting<std::alloc::System> =
    wayfare_engine::meter::Counting(std::alloc::System);
