/* SPDX-License-Identifier: BSD-2-Clause */
/* datinfo: what each IA is, whether it works, and if not, why. */
#ifndef TOOLS_DATINFO_DATINFO_H
#define TOOLS_DATINFO_DATINFO_H

#include "dat/catalog.h"
#include "support/adapter.h"

enum status {
	STATUS_OK,
	STATUS_UNKNOWN_NAME,
	STATUS_BAD_FILE,
	STATUS_BAD_LINE,
	STATUS_DISABLED,
	STATUS_SHADOWED,
	STATUS_OTHER_API,
	STATUS_RETIRED,
	STATUS_NO_LIBRARY,
	STATUS_BAD_LIBRARY,
	STATUS_REFUSED,
	STATUS_BAD_SETTING,
	STATUS_NO_DEVICE,
	STATUS_NO_DEVICE_FILE,
	STATUS_NO_PERMISSION,
	STATUS_LINK_DOWN,
	STATUS_NO_ADDRESS,
	STATUS_LOW_MEMLOCK,
	STATUS_OPEN_FAILED,
	STATUS_TEST_FAILED,
	STATUS_CRASHED,
	STATUS_TIMED_OUT,
};

struct status_info {
	const char *code;  /* for scripts */
	const char *label; /* for people */
	const char *remedy;
};

extern const struct status_info status_info[];

/* Whether a failure is usual on a healthy node. */
bool is_harmless(enum status status);

enum {
	MAX_ATTRIBUTES = 64,
	WORD_SIZE = 256,
	PAGE_WIDTH = 100,
};

/* What is known of one entry. A child process fills it in, so its pointers must not be used. */
struct finding {
	enum status status;
	char cause[1024];
	bool finished;
	bool opened;
	bool rc_passed, ud_passed;
	char address[128];
	char libraries[WORD_SIZE]; /* the files of rdma-core and libfabric that were loaded */
	DAT_IA_ATTR attr;
	DAT_COUNT max_private_data;
	int attribute_count;
	struct {
		char name[64];
		char value[128];
	} attributes[MAX_ATTRIBUTES];
};

/* diagnose.c */
/* The value of a provider-specific attribute, or null. */
const char *finding_attribute(const struct finding *finding, const char *name);
/* Sets the status and its cause. */
void conclude(struct finding *finding, enum status status, const char *format, ...) TOOL_PRINTF(3);
/* Each of these concludes, and returns false, if it finds a fault. */
bool check_line(struct finding *finding, const struct datr_entry *entry, bool dat_1_2);
bool check_library(struct finding *finding, const struct datr_catalog *catalog,
		   const struct datr_entry *entry);
bool check_adapter(struct finding *finding, const struct datr_entry *entry,
		   const struct tool_adapter *adapter);
void explain_open(struct finding *finding, const struct datr_entry *entry, DAT_RETURN ret);
/* "cma" and so on, or the file name of a library that is not one of ours. */
const char *provider_of(const struct datr_entry *entry);
/* The same as users know it: for ofi, "tcp", "shm-tcp" or "fabric". */
const char *transport_of(const struct datr_entry *entry);
bool uses_verbs(const struct datr_entry *entry);
/* The first word of the IA parameters, with ":PORT" if they give a port. */
void device_of(const struct datr_entry *entry, char device[WORD_SIZE]);

/* child.c */
/*
 * Runs `body` in a child, on a copy of `data` that is copied back even if the child dies. Returns
 * STATUS_OK, or else STATUS_CRASHED or STATUS_TIMED_OUT with the cause in `failure`.
 */
enum status run_in_child(void (*body)(void *), void *data, size_t size, long seconds,
			 struct tool_failure *failure);

/* probe.c */
enum probe_flag {
	PROBE_TEST = 1,    /* also pass data through the adapter */
	PROBE_DAT_1_2 = 2, /* open it as a DAT 1.2 program would */
};

/* Opens the entry in a child, which may crash or hang without harm. */
void probe(struct finding *finding, const struct datr_catalog *catalog,
	   const struct datr_entry *entry, unsigned flags);
/* Opens the entry in this process, with the version and thread safety of its line. */
DAT_RETURN open_entry(struct tool_adapter *adapter, const struct datr_entry *entry);

/* dat12.c */
enum {
	MAX_LISTED = 256,
	LISTED_BY_1_2_PROGRAMS = 8, /* such programs commonly have room for no more */
};

/* What dat_registry_list_providers() gives a DAT 1.2 program. */
struct listing {
	bool known;
	struct tool_failure failure; /* why it is not known */
	DAT_COUNT count;
	DAT_PROVIDER_INFO entries[MAX_LISTED];
};

void list_1_2(struct listing *listing);
/* The result is an ordinary DAT 2.0 handle. */
DAT_RETURN open_entry_1_2(struct tool_adapter *adapter, const struct datr_entry *entry);

/* check/: tries every feature and limit. Prints a report, and returns whether all passed. */
struct check_options {
	const char *host;
	long port;
	bool server, quick, json;
};

bool check_adapter_fully(const struct datr_catalog *catalog, const char *name,
			 const struct check_options *options);

/* process/: shows a running process. Returns whether all of its adapters answered. */
bool report_process(pid_t pid, bool json);
/* Shows all of this user's processes. Returns whether no verdict is a fault. */
bool report_jobs(bool json);

/* loopback.c: fails through tool_fail(). */
void loopback(struct tool_adapter *adapter, bool datagrams);

/* report.c */
struct report {
	const struct datr_catalog *catalog;
	bool json;
	bool detailed;
	unsigned probe_flags;
	const char *forced_adapter; /* the value of DAT_ADAPTER, or null */
};

void report_begin(const struct report *report);
/* An entry with no library stands for a bad line, a bad file or an unknown name. */
void report_entry(const struct report *report, const struct datr_entry *entry,
		  const struct finding *finding);
void report_end(const struct report *report, bool healthy);

/* table.c */
enum section {
	WORKING,
	FAULTY,
	UNUSED, /* it fails in a way that is usual on a healthy node */
};

enum column {
	NAME_COLUMN,
	PROVIDER_COLUMN,
	DEVICE_COLUMN,
	ADDRESS_COLUMN,
	FROM_COLUMN,
	STATUS_COLUMN,
	COLUMNS,
};

/* The note, which may be null, is printed below the table. */
void table_add(enum section section, const char *const texts[COLUMNS], const char *note);
void table_print(const char *file);

/* notes.c: what follows the entries, about fabrics, DAT 1.2 and DAT_ADAPTER. */
void report_notes(const struct report *report);

/* environment.c */
/* False if a value is bad or a name unknown. */
bool report_environment(bool json);
/* NAME=VALUE as it may be printed: of a secret, only that it is set. Lasts until the next call. */
const char *shown_variable(const char *variable);
/* The first provider setting with a bad value, or null. */
const struct dapl_setting *find_bad_setting(const char *provider);

/* output.c. A null key makes an element of an array, or the document itself. */
void json_open(const char *key, char bracket);
void json_close(char bracket);
void json_string(const char *key, const char *text);
void json_number(const char *key, long long number);
void json_unsigned(const char *key, unsigned long long number);
void json_bool(const char *key, bool value);
/* Pads to `width`, and keeps control characters from the terminal. */
void print_text(const char *text, int width);
/* Breaks lines between words, to fit PAGE_WIDTH, and ends the last. */
void print_paragraph(const char *text);

#endif
