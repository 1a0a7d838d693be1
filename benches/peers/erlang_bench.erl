%% Erlang's side of the comparisons. Each node exits at the end of its standard input.
-module(erlang_bench).
-export([echo/0, ping/0, idle/0]).

%% Sends every message back.
echo() ->
    register(echo, spawn(fun echo_loop/0)),
    io:format("ready~n"),
    serve_commands(fun(_) -> 0 end).

%% For each count that it reads, prints the microseconds of that many round trips to the echo.
ping() ->
    serve_commands(fun(Count) -> element(1, timer:tc(fun() -> run_round_trips(Count) end)) end).

%% For each count that it reads, starts that many processes, which wait for a message.
idle() ->
    serve_commands(fun(Count) -> spawn_processes(Count), erlang:system_info(process_count) end).

echo_loop() ->
    receive {From, Text} -> From ! Text end,
    echo_loop().

run_round_trips(0) -> ok;
run_round_trips(Count) ->
    {echo, 'echo@127.0.0.1'} ! {self(), <<"ping">>},
    receive <<"ping">> -> run_round_trips(Count - 1) end.

spawn_processes(0) -> ok;
spawn_processes(Count) ->
    spawn(fun echo_loop/0),
    spawn_processes(Count - 1).

serve_commands(Measure) ->
    case io:fread("", "~d") of
        {ok, [Count]} -> io:format("~b~n", [Measure(Count)]), serve_commands(Measure);
        _ -> halt()
    end.
