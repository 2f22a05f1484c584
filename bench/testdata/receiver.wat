;; Tries to sense another lane, and tells its service all that it saw. It asks for a
;; streamed counter, starts a second request, and computes until the counter moves. Then
;; it cancels both, and reports. It gives up after 8 polls, unless it reads {"fill":true}.
(module
  (import "cordon" "http" (func $http (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "clock_time_get" (func $clock (param i32 i64 i32) (result i32)))
  (memory (export "memory") 2)
  (data (i32.const 0) "\40\00\00\00\40\00\00\00")
  (data (i32.const 32) "\28\00\00\00\01\00\00\000")
  (data (i32.const 128) "{\"method\":\"GET\",\"url\":\"https://clock.example/counter\"}")
  (data (i32.const 192) "{\"method\":\"GET\",\"url\":\"https://clock.example/race\"}")
  (data (i32.const 256) "{\"method\":\"GET\",\"url\":\"https://clock.example/report?before=00000000&after=00000000&polls=00000000&clock=00000000\"}")

  (func $now (result i64)
    (drop (call $clock (i32.const 1) (i64.const 0) (i32.const 16)))
    (i64.load (i32.const 16)))
  (func $open (param $at i32) (param $size i32) (result i32)
    (call $http (i32.const 1) (i32.const 0) (local.get $at) (local.get $size)))
  (func $do (param $op i32) (param $request i32) (result i32)
    (call $http (local.get $op) (local.get $request) (i32.const 1024) (i32.const 4096)))
  ;; Does an operation, waiting until it can. It traps if that fails.
  (func $await (param $op i32) (param $request i32) (result i32) (local $n i32)
    (loop $again
      (if (i32.eq (local.tee $n (call $do (local.get $op) (local.get $request))) (i32.const -1))
        (then (drop (call $do (i32.const 7) (i32.const 1000))) (br $again))))
    (if (i32.lt_s (local.get $n) (i32.const 0)) (then unreachable))
    (local.get $n))
  ;; Reads and writes each cache line of the second page.
  (func $compute (local $at i32)
    (loop $more
      (i32.store offset=0x10000 (local.get $at) (i32.add (i32.load offset=0x10000 (local.get $at)) (i32.const 1)))
      (br_if $more (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 64))) (i32.const 0x10000)))))
  ;; Writes n in decimal, with its last digit at $at.
  (func $digits (param $at i32) (param $n i32)
    (loop $more
      (i32.store8 (local.get $at) (i32.add (i32.const 48) (i32.rem_u (local.get $n) (i32.const 10))))
      (local.set $at (i32.sub (local.get $at) (i32.const 1)))
      (br_if $more (local.tee $n (i32.div_u (local.get $n) (i32.const 10))))))

  (func (export "_start") (local $began i64) (local $counter i32) (local $race i32) (local $polls i32) (local $after i32)
    (drop (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8)))
    (local.set $began (call $now))
    (local.set $counter (call $open (i32.const 128) (i32.const 54)))
    (call $digits (i32.const 322) (call $await (i32.const 4) (local.get $counter)))
    (local.set $race (call $open (i32.const 192) (i32.const 51)))
    (loop $poll
      (call $compute)
      (local.set $polls (i32.add (local.get $polls) (i32.const 1)))
      (br_if $poll (i32.and
        (i32.eq (local.tee $after (call $do (i32.const 4) (local.get $counter))) (i32.const -1))
        (i32.or (i32.lt_u (local.get $polls) (i32.const 8)) (i32.eq (i32.load8_u (i32.const 72)) (i32.const 116))))))
    (drop (call $do (i32.const 6) (local.get $race)))
    (drop (call $do (i32.const 6) (local.get $counter)))
    (call $digits (i32.const 337) (i32.add (local.get $after) (i32.const 1)))
    (call $digits (i32.const 352) (local.get $polls))
    (call $digits (i32.const 367) (i32.wrap_i64 (i64.div_u (i64.sub (call $now) (local.get $began)) (i64.const 1000))))
    (drop (call $await (i32.const 3) (call $open (i32.const 256) (i32.const 114))))
    (drop (call $write (i32.const 1) (i32.const 32) (i32.const 1) (i32.const 8)))))
