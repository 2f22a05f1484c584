package wire

// Port is the name of the serial port that carries the stream.
const Port = "cordon"
