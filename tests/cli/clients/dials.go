// Dials or looks up many times, and prints a count of each outcome.
//
//	dials [FLAG]... HOST:PORT
//	dials [FLAG]... -lookup NAME
//	dials -serve [-flap DURATION] HOST:PORT
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math/rand"
	"net"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

var (
	count   = flag.Int("count", 1, "how many times")
	workers = flag.Int("workers", 0, "how many at once; all unless given")
	timeout = flag.Duration("timeout", time.Minute, "of each")
	race    = flag.Bool("race", false, "draw each time-out from zero up to that")
	lookup  = flag.Bool("lookup", false, "only look the name up")
	serve   = flag.Bool("serve", false, "accept, and close after the client")
	flap    = flag.Duration("flap", 0, "listen for this long, then refuse for as long, and so on")
)

func accept(address string) {
	for {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			log.Fatal(err)
		}
		if *flap > 0 {
			time.AfterFunc(*flap, func() { listener.Close() })
		}
		for connection, err := listener.Accept(); err == nil; connection, err = listener.Accept() {
			go func(connection net.Conn) {
				io.Copy(io.Discard, connection)
				connection.Close()
			}(connection)
		}
		time.Sleep(*flap)
	}
}

// A socket whose handshake never finished has had no byte acknowledged, not even its SYN.
func isReal(connection net.Conn) bool {
	var info struct {
		_          [120]byte
		bytesAcked uint64
	}
	size := uint32(unsafe.Sizeof(info))
	raw, _ := connection.(*net.TCPConn).SyscallConn()
	raw.Control(func(fd uintptr) {
		syscall.Syscall6(syscall.SYS_GETSOCKOPT, fd, syscall.IPPROTO_TCP, syscall.TCP_INFO,
			uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
	})
	return info.bytesAcked > 0
}

func describe(err error) string {
	var dns *net.DNSError
	var number syscall.Errno
	var network net.Error
	switch {
	case err == nil:
		return "ok"
	case errors.As(err, &number):
		return number.Error()
	case errors.As(err, &network) && network.Timeout():
		return "own time-out"
	case errors.As(err, &dns):
		return dns.Err
	}
	return err.Error()
}

func attempt(target string) string {
	limit := *timeout
	if *race {
		limit = time.Duration(1 + rand.Int63n(int64(limit)))
	}
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	if *lookup {
		_, err := net.DefaultResolver.LookupHost(ctx, target)
		return describe(err)
	}
	connection, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return describe(err)
	}
	defer connection.Close()
	if !isReal(connection) {
		return "false success"
	}
	return "ok"
}

func main() {
	flag.Parse()
	if *serve {
		accept(flag.Arg(0))
	}
	if *workers == 0 {
		*workers = *count
	}
	outcomes := map[string]int{}
	var lock sync.Mutex
	var group sync.WaitGroup
	var begun int64
	start := time.Now()
	for i := 0; i < *workers; i++ {
		group.Add(1)
		go func() {
			defer group.Done()
			for atomic.AddInt64(&begun, 1) <= int64(*count) {
				outcome := attempt(flag.Arg(0))
				lock.Lock()
				outcomes[outcome]++
				lock.Unlock()
			}
		}()
	}
	group.Wait()
	for outcome, times := range outcomes {
		fmt.Printf("%s=%d\n", outcome, times)
	}
	fmt.Printf("us=%d\nthreads=%d\n", time.Since(start).Microseconds(),
		pprof.Lookup("threadcreate").Count())
}
