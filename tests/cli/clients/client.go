// Clients whose connects never pass through libc.
//
//	fetch URL              prints the page
//	crowd LATE HEALTHY     200 goroutines dial LATE, while another keeps dialling HEALTHY
//	preempted ADDRESS      dials once, on a thread that gets the runtime's signal all the time
package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"
)

func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func fetch(url string) {
	response, err := http.Get(url)
	check(err)
	_, err = io.Copy(os.Stdout, response.Body)
	check(err)
}

func fetchFromFirst(addresses []string) {
	for _, address := range addresses {
		if response, err := http.Get("http://" + address + "/page"); err == nil {
			_, err = io.Copy(os.Stdout, response.Body)
			check(err)
			return
		}
	}
	os.Exit(1)
}

func beGreeted(address string) {
	connection, err := net.Dial("tcp", address)
	check(err)
	_, err = io.ReadFull(connection, make([]byte, len("hello")))
	check(err)
	connection.Close()
}

func crowd(late, healthy string) {
	go func() {
		for {
			beGreeted(healthy)
			time.Sleep(10 * time.Millisecond)
		}
	}()
	var group sync.WaitGroup
	for i := 0; i < 200; i++ {
		group.Add(1)
		go func() {
			beGreeted(late)
			group.Done()
		}()
	}
	group.Wait()
}

func preempted(address string) {
	runtime.LockOSThread()
	thread := syscall.Gettid()
	go func() {
		for {
			check(syscall.Tgkill(os.Getpid(), thread, syscall.SIGURG))
			time.Sleep(200 * time.Microsecond)
		}
	}()
	beGreeted(address)
}

func main() {
	switch os.Args[1] {
	case "fetch":
		fetch(os.Args[2])
	case "first":
		fetchFromFirst(strings.Split(os.Args[2], ","))
	case "crowd":
		crowd(os.Args[2], os.Args[3])
	case "preempted":
		preempted(os.Args[2])
	}
}
