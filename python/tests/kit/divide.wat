;; It traps if b is 0.
(component
  (core module $m
    (memory (export "memory") 1)
    (func (export "divide") (param i64 i64) (result i64) (i64.div_u (local.get 0) (local.get 1))))
  (core instance $i (instantiate $m))
  (func (export "divide") (param "a" u64) (param "b" u64) (result u64) (canon lift (core func $i "divide"))))
