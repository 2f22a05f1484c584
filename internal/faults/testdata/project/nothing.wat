;; A program that compiles at once.
(module (memory (export "memory") 1) (func (export "_start")))
