;; Reads {"signal":N}, and gives that signal for about three turns. Signal 0 is none.
(module
  (import "cordon" "http" (func $http (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "clock_time_get" (func $clock (param i32 i64 i32) (result i32)))
  (memory (export "memory") 2)
  (data (i32.const 32) "\"")
  (data (i32.const 128) "{\"method\":\"GET\",\"url\":\"https://other.example/small\"}")
  (data (i32.const 192) "{\"method\":\"GET\",\"url\":\"https://other.example/large\"}")
  (global $until (mut i64) (i64.const 0))

  (func $now (result i64)
    (drop (call $clock (i32.const 1) (i64.const 0) (i32.const 16)))
    (i64.load (i32.const 16)))
  (func $early (result i32) (i64.lt_u (call $now) (global.get $until)))
  (func $wait (drop (call $http (i32.const 7) (i32.const 1) (i32.const 0) (i32.const 0))))
  (func $vector (param $at i32) (param $size i32)
    (i32.store (i32.const 0) (local.get $at))
    (i32.store (i32.const 4) (local.get $size)))
  (func $print (param $at i32) (param $size i32)
    (call $vector (local.get $at) (local.get $size))
    (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8))))
  ;; Does an operation that fills the second page, waiting until it can. It traps if that fails.
  (func $await (param $op i32) (param $request i32) (local $n i32)
    (loop $again
      (local.set $n (call $http (local.get $op) (local.get $request) (i32.const 0x10000) (i32.const 0x10000)))
      (if (i32.eq (local.get $n) (i32.const -1)) (then (call $wait) (br $again))))
    (if (i32.lt_s (local.get $n) (i32.const 0)) (then unreachable)))

  (func $none)
  (func $duration (loop $more (call $wait) (br_if $more (call $early))))
  (func $failure unreachable)
  (func $spinning (local $i i32)
    (loop $more
      (i64.store (i32.const 24) (i64.mul (i64.load (i32.const 24)) (i64.const 3)))
      (br_if $more (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 4_000_000)))))
  (func $memory (local $at i32)
    (drop (memory.grow (i32.const 128)))
    (loop $more
      (i32.store offset=0x20000 (local.get $at) (i32.const 1))
      (br_if $more (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 4096))) (i32.const 0x800000)))))
  (func $output (local $i i32)
    (memory.fill (i32.const 0x10000) (i32.const 120) (i32.const 0x10000))
    (loop $more
      (call $print (i32.const 0x10000) (i32.const 0x10000))
      (br_if $more (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 16)))))
  ;; 24 requests at once, again and again.
  (func $flood (local $i i32) (local $last i32)
    (loop $more
      (loop $open
        (local.set $last (call $http (i32.const 1) (i32.const 0) (i32.const 128) (i32.const 52)))
        (br_if $open (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 24))))
      (call $wait)
      (loop $close
        (drop (call $http (i32.const 6) (local.get $last) (i32.const 0) (i32.const 0)))
        (local.set $last (i32.sub (local.get $last) (i32.const 1)))
        (br_if $close (local.tee $i (i32.sub (local.get $i) (i32.const 1)))))
      (br_if $more (call $early))))
  (func $download (local $request i32)
    (local.set $request (call $http (i32.const 1) (i32.const 0) (i32.const 192) (i32.const 52)))
    (loop $more (call $await (i32.const 4) (local.get $request)) (br_if $more (call $early))))
  (table funcref (elem $none $duration $failure $spinning $memory $output $flood $download))

  (func (export "_start")
    (call $vector (i32.const 64) (i32.const 64))
    (drop (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8)))
    (global.set $until (i64.add (call $now) (i64.const 15_000_000)))
    (call $print (i32.const 32) (i32.const 1))
    (call_indirect (i32.sub (i32.load8_u (i32.const 74)) (i32.const 48)))
    (call $print (i32.const 32) (i32.const 1))))
