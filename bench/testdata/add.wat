;; It has a memory, as every compiled component does.
(component
  (core module $m
    (memory (export "memory") 1)
    (func (export "add") (param i32 i32) (result i32)
      (i32.store (i32.const 0) (i32.add (local.get 0) (local.get 1)))
      (i32.load (i32.const 0))))
  (core instance $i (instantiate $m))
  (func (export "f") (param "a" u32) (param "b" u32) (result u32)
    (canon lift (core func $i "add"))))
