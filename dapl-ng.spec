# rpmbuild -tb dapl-ng-VERSION.tar.gz [--without fabric]

# RHEL 7 has no libfabric that is new enough.
%if 0%{?rhel} == 7
%bcond_with fabric
%else
%bcond_without fabric
%endif

Name:           dapl-ng
Version:        4.0.0
Release:        1%{?dist}
Summary:        DAT 2.0 registry and providers for RDMA, shared memory and TCP
License:        BSD-2-Clause
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  gcc
BuildRequires:  make
BuildRequires:  pkgconfig(libibverbs)
BuildRequires:  pkgconfig(librdmacm)
BuildRequires:  pkgconfig(nettle)
%if %{with fabric}
BuildRequires:  pkgconfig(libfabric) >= 1.17
Recommends:     libfabric >= 1.17
%endif
Provides:       dapl = %{version}-%{release}
Obsoletes:      dapl < 3
Provides:       compat-dapl = 1:%{version}-%{release}
Obsoletes:      compat-dapl < 1:3

%description
dapl-ng implements the DAT 2.0 user API with the binary interface of uDAPL 2.1.
This package holds libdat2, the cma, scm and ucm providers for InfiniBand, RoCE
and iWARP, and the shm and TCP providers, which need no RDMA hardware. It also
holds libdat.so.1, for programs that use DAT 1.2.

%package devel
Summary:        Headers and manual of the DAT 2.0 and 1.2 user APIs
Requires:       %{name}%{?_isa} = %{version}-%{release}
Provides:       dapl-devel = %{version}-%{release}
Obsoletes:      dapl-devel < 3
Provides:       compat-dapl-devel = 1:%{version}-%{release}
Obsoletes:      compat-dapl-devel < 1:3

%description devel
What is needed to build programs against libdat2, or against libdat for DAT 1.2.

%package utils
Summary:        Tools that list, test and measure DAT 2.0 adapters
Requires:       %{name}%{?_isa} = %{version}-%{release}
Provides:       dapl-utils = %{version}-%{release}
Obsoletes:      dapl-utils < 3

%description utils
datinfo, datperf, dapltest, dtest, dtestcm, dtestsrq and dtestx.

%prep
%setup -q

%build
%configure --with-verbs --with%{!?with_fabric:out}-fabric --without-check
# The libraries go where the loader looks anyway, but libtool does not know that of lib64.
sed -i 's|^sys_lib_dlsearch_path_spec="|&%{_libdir} |' libtool
%make_build

%install
%make_install
rm %{buildroot}%{_libdir}/*.la
# A library in the loader's own path needs no environment module.
rm -r %{buildroot}%{_datadir}/modulefiles

%files
%license LICENSE
%doc %{_datadir}/doc/%{name}
%config(noreplace) %{_sysconfdir}/dat.conf
%{_libdir}/lib*.so.*
%{_mandir}/man5/*
%{_mandir}/man7/*

%files devel
%{_includedir}/dat
%{_includedir}/dat2
%{_libdir}/lib*.so
%{_libdir}/pkgconfig/dat.pc
%{_libdir}/pkgconfig/dat2.pc
%{_mandir}/man3/*

%files utils
%{_bindir}/*
%{_mandir}/man1/*
