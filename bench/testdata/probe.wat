;; Sends a request, touches 8 MiB of fresh memory, and sends another. The time
;; between the two shows what state the host is in.
(module
  (import "cordon" "http" (func $http (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (memory (export "memory") 129)
  (data (i32.const 0) "\10\00\00\00\01\00\00\00")
  (data (i32.const 16) "0")
  (data (i32.const 32) "{\"method\":\"GET\",\"url\":\"https://clock.example/\"}")
  (func $get (local $request i32)
    (local.set $request (call $http (i32.const 1) (i32.const 0) (i32.const 32) (i32.const 47)))
    (loop $wait
      (if (i32.eq (call $http (i32.const 3) (local.get $request) (i32.const 1024) (i32.const 4096)) (i32.const -1))
        (then
          (drop (call $http (i32.const 7) (i32.const 1000) (i32.const 0) (i32.const 0)))
          (br $wait)))))
  (func (export "_start") (local $at i32)
    (call $get)
    (loop $touch
      (local.set $at (i32.add (local.get $at) (i32.const 4096)))
      (i32.store (local.get $at) (i32.const 1))
      (br_if $touch (i32.lt_u (local.get $at) (i32.const 0x800000))))
    (call $get)
    (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))))
