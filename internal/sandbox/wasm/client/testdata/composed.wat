;; Two components, with a memory each. The outer returns the inner's string.
(component
  (component $inner
    (core module $m
      (memory (export "memory") 1)
      (data (i32.const 0) "\08\00\00\00\05\00\00\00inner")
      (func (export "f") (result i32) (i32.const 0)))
    (core instance $i (instantiate $m))
    (func (export "f") (result string) (canon lift (core func $i "f") (memory $i "memory"))))
  (component $outer
    (import "f" (func $f (result string)))
    (core module $heap
      (memory (export "memory") 1)
      (func (export "realloc") (param i32 i32 i32 i32) (result i32) (i32.const 64)))
    (core instance $heap (instantiate $heap))
    (core func $f (canon lower (func $f) (memory $heap "memory") (realloc (func $heap "realloc"))))
    (core module $m
      (import "" "f" (func $f (param i32)))
      (func (export "g") (result i32) (call $f (i32.const 0)) (i32.const 0)))
    (core instance $i (instantiate $m (with "" (instance (export "f" (func $f))))))
    (func (export "g") (result string) (canon lift (core func $i "g") (memory $heap "memory"))))
  (instance $a (instantiate $inner))
  (instance $b (instantiate $outer (with "f" (func $a "f"))))
  (export "g" (func $b "g")))
