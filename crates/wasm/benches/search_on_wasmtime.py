"""Times the packed module of `scripts/bench search` on wasmtime, with fuel on.

usage: python search_on_wasmtime.py target/tmp      (after `pip install wasmtime`)
"""

import subprocess
import sys
import time
from pathlib import Path

import wasmtime

ROUNDS = 5
PATTERN = "128"


def grow_memory(caller: wasmtime.Caller, pages: int) -> int:
    return caller["memory"].grow(caller, pages)


def time_wasmtime(directory: Path) -> tuple[float, float]:
    """Returns the module's compile time and run time, in seconds."""
    config = wasmtime.Config()
    config.consume_fuel = True
    engine = wasmtime.Engine(config)
    start = time.perf_counter()
    module = wasmtime.Module.from_file(engine, directory / "search.wasm")
    compiled = time.perf_counter()

    wasi = wasmtime.WasiConfig()
    wasi.argv = ["search", "series.f64", PATTERN]
    wasi.preopen_dir(str(directory), "/")
    wasi.inherit_stdout()
    store = wasmtime.Store(engine)
    store.set_wasi(wasi)
    store.set_fuel(1 << 60)
    linker = wasmtime.Linker(engine)
    linker.define_wasi()
    i32_types = [wasmtime.ValType.i32()]
    linker.define_func("wayfare:runtime", "pause", wasmtime.FuncType([], []), lambda: None)
    grow_type = wasmtime.FuncType(i32_types, i32_types)
    linker.define_func("wayfare:runtime", "grow", grow_type, grow_memory, True)
    linker.instantiate(store, module).exports(store)["_start"](store)
    return compiled - start, time.perf_counter() - compiled


def time_native(directory: Path) -> float:
    start = time.perf_counter()
    subprocess.run([directory / "search", directory / "series.f64", PATTERN], check=True)
    return time.perf_counter() - start


def main() -> None:
    directory = Path(sys.argv[1])
    rounds = [(*time_wasmtime(directory), time_native(directory)) for _ in range(ROUNDS)]
    compile_ms, run_ms, native_ms = (min(times) * 1000 for times in zip(*rounds, strict=True))
    print(f"wasmtime compiles in {compile_ms:.0f} ms and runs in {run_ms:.0f} ms")
    print(f"native C runs in {native_ms:.0f} ms, {run_ms / native_ms:.1f} times as fast")


if __name__ == "__main__":
    main()
